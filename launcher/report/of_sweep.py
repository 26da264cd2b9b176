"""The page about a sweep."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from environment_server.training.schedules import first_good_enough
from launcher.report import answer, plots
from launcher.report.of_run import what_ran
from launcher.report.page import COLOURS, Page, Part, Row, TextTable
from launcher.results.bits import total_bits
from launcher.results.estimates import Estimate, estimate
from launcher.sweeps.folder import Finished, Sweep
from launcher.sweeps.grid import describe
from launcher.sweeps.tables import combinations
from nearsight.errors import BadInput
from nearsight.settings.toml_files import TomlTable

MOST_RANKED = 40
CURVE_POINTS = 100
INTERVALS = "95% intervals over seeds"


def sweep_page(sweep: Sweep) -> Page:
    manifest, cells = sweep.manifest, sweep.finished()
    if not cells:
        raise BadInput(f"No cell of {sweep.folder} has finished, so there is nothing to report.")
    tolerance = cells[0].run.settings["search"]["tolerance"]
    series = _series(cells)
    enough = {name: _suffices(points, tolerance) for name, points in series.items()}
    leaders = sorted(series, key=lambda name: -enough[name].value.centre)[: len(COLOURS)]
    best, tried = enough[leaders[0]], len(series[leaders[0]])
    drawn = [point for name, points in series.items() if name in leaders for point in points]
    groups = [(_name(settings), group) for settings, group in combinations(cells)]
    groups.sort(key=lambda named: -fmean(cell.summary["value"] for cell in named[1]))
    parts = [
        *_troubles(manifest, cells),
        *answer.before_believing([cell.summary for cell in cells]),
        answer.trade_off(drawn, INTERVALS + _only(len(leaders), len(series))),
        _learning(groups),
        *([_sufficient(list(enough.values()), tolerance)] if len(series) > 1 < tried else []),
        _combinations(groups),
    ]
    subjects = {what_ran(cell.summary) for cell in cells}
    subject = f": {subjects.pop()}" if len(subjects) == 1 else ""
    lead = _winner(best, list(enough.values())) + answer.lead(best, suffices=tried > 1)
    return Page(f"A sweep of {len(cells)} runs{subject}", lead, answer.tiles(best, tried), parts)


def _winner(best: answer.Point, points: Sequence[answer.Point]) -> str:
    others = [each for each in points if each is not best]
    rivals = [each.series for each in others if not best.value.clearly_above(each.value)]
    if not rivals:
        return f"The highest value is with {best.series}. " if others else ""
    more = f", and {len(rivals) - 2} more" if len(rivals) > 2 else ""
    return (
        "The best settings cannot be told apart with these seeds: "
        f"{'; '.join([best.series, *rivals[:2]])}{more}. These figures are for the first. "
    )


def _name(settings: TomlTable) -> str:
    return describe(settings) or "all runs"


def _only(shown: int, total: int) -> str:
    return f". Only the best {shown} of {total} are drawn" if shown < total else ""


def _series(cells: Sequence[Finished]) -> dict[str, list[answer.Point]]:
    """Runs that differ only in distance and seed form a series, with a point at each distance."""
    trials: dict[tuple[str, int | str], list[dict[str, Any]]] = defaultdict(list)
    for cell in cells:
        searched = cell.summary.get("distances")
        # A search starts each distance from the last, so it is not pooled with fixed distances.
        apart = ("seed",) if searched else ("seed", "view.distance")
        name = _name({key: value for key, value in cell.varied.items() if key not in apart})
        for trial in searched or [cell.summary]:
            trials[name, trial["distance"]].append(cell.summary | trial)
    series = defaultdict(list)
    for (name, distance), seeds in trials.items():
        value = estimate([each["value"] for each in seeds])
        sent, kept = (
            fmean(each[cost] for each in seeds) for cost in ("bytes_per_step", "memory_bytes")
        )
        counted = [bits for each in seeds if (bits := total_bits(each)) is not None]
        bits = fmean(counted) if counted else None
        series[name].append(
            answer.Point(
                name, distance, value, bits, sent, kept, *map(seeds[0].get, ("optimum", "bound"))
            )
        )
    return series


def _suffices(points: Sequence[answer.Point], tolerance: float) -> answer.Point:
    by_reach = sorted(points, key=lambda point: point.reach)
    return by_reach[first_good_enough([point.value.centre for point in by_reach], tolerance)]


def _troubles(manifest: dict[str, Any], cells: Sequence[Finished]) -> list[Part]:
    summaries = {cell.id: cell.summary for cell in cells}
    unfinished = {"stopped": "Not finished."}
    rows = [
        (describe(cell["varied"]), cause[-400:])
        for cell in manifest["cells"]
        if (cause := cell["error"] or summaries.get(cell["id"], unfinished).get("stopped"))
    ]
    text = "Failed and unfinished cells are left out below. Those that stopped early are counted."
    table = TextTable(("cell", "cause"), rows[:MOST_RANKED])
    return [Part(f"Cells in trouble: {len(rows)}", text, table=table)] if rows else []


def _learning(groups: Sequence[tuple[str, list[Finished]]]) -> Part:
    shown = groups[: len(COLOURS)]
    rows = [row for name, cells in shown for row in _mean_curve(name, cells)]
    if not rows:
        return Part("Learning", "These runs had no training.")
    text = "Lines are means over seeds, and bands run from the worst seed to the best"
    return Part("Learning", f"{text}{_only(len(shown), len(groups))}.", [plots.curves(rows)])


def _mean_curve(name: str, cells: Sequence[Finished]) -> list[Row]:
    curves = [cell.run.curve[["steps", "training_return"]].to_numpy() for cell in cells]
    if not all(map(len, curves)):
        return []
    shortest = min(curves, key=lambda curve: curve[-1, 0])
    steps = shortest[:: len(shortest) // CURVE_POINTS + 1, 0]
    seeds = np.array([np.interp(steps, *curve.T) for curve in curves])
    bands = np.round([seeds.mean(0), seeds.min(0), seeds.max(0)], 6).T.tolist()
    return [
        plots.mark(name, int(at), Estimate(*band)) for at, band in zip(steps, bands, strict=True)
    ]


def _sufficient(points: Sequence[answer.Point], tolerance: float) -> Part:
    header = "settings", "distance", "value", "share of the optimum", "bits a decision"
    rows = [
        (each.series, each.distance, each.value.text(), each.share, each.bits_text)
        for each in points
    ]
    text = (
        f"The shortest whose mean value is within {100 * tolerance:g}% of the best that was tried."
    )
    return Part("The distance that suffices", text, table=TextTable(header, rows))


def _combinations(groups: Sequence[tuple[str, list[Finished]]]) -> Part:
    marks, rows = [], []
    for name, cells in groups:
        values = [cell.summary["value"] for cell in cells]
        marks.append(plots.mark(name, None, mean := estimate(values)))
        rows.append((name, len(cells), mean.text(), estimate(values, "iqm").text(), cells[0].id))
    header = "settings", "seeds", "mean value", "interquartile mean", "first cell"
    text = f"Best first, with {INTERVALS}. For a cell's own page: nearsight report DIR/cells/CELL"
    figure = plots.ranking("ranking", marks[:MOST_RANKED], "mean value")
    return Part("Every combination", text, [figure], TextTable(header, rows))
