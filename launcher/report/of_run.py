"""The page about one run."""

import logging
from collections.abc import Callable
from typing import Any

from launcher.report import answer, plots
from launcher.report.episode import episode
from launcher.report.messages import sequence, who_talks
from launcher.report.network import network
from launcher.report.page import Page, Part, TextTable
from launcher.results.bits import total_bits
from launcher.results.estimates import Estimate
from launcher.results.frames import as_text
from nearsight.errors import BadInput
from nearsight.run_folder import RunFolder
from nearsight.settings.toml_files import TomlTable
from nearsight.trace.sql import connect, describe

log = logging.getLogger(__name__)

LOGGED = "What the learners logged"


def run_page(run: RunFolder) -> Page:
    summary = run.summary
    chosen = _point(summary, summary)
    tried = [_point(trial, summary) for trial in summary.get("distances", [summary])]
    parts = [
        *answer.before_believing([summary]),
        *_worlds_results(summary),
        *([Part("Training stopped early", summary["stopped"])] if "stopped" in summary else []),
        *_unless_damaged("Learning", lambda: [_learning(run)]),
        *_unless_damaged(LOGGED, lambda: _logged(run)),
        answer.trade_off(tried, "95% intervals over evaluation episodes, for this one seed"),
        *_unless_damaged("Messages", lambda: _from_trace(run, run.settings, chosen)),
        *_unless_damaged("Settings", lambda: [_settings(run.settings)]),
    ]
    lead = answer.lead(chosen, suffices=len(tried) > 1)
    title = f"{what_ran(summary)}, seed {summary['seed']}"
    return Page(title, lead, answer.tiles(chosen, len(tried)), parts)


def what_ran(summary: dict[str, Any]) -> str:
    world, learner = (summary[name].rpartition(":")[2] for name in ("world", "learner"))
    return f"{learner} on {world}, {summary['agents']} agent{'s' * (summary['agents'] > 1)}"


def _unless_damaged(heading: str, parts: Callable[[], list[Part]]) -> list[Part]:
    try:
        return parts()
    except BadInput as error:
        log.warning("The report leaves out %s. %s", heading, error)
        return [Part(heading, f"This part is left out. {error}")]


def _point(trial: dict[str, Any], summary: dict[str, Any]) -> answer.Point:
    value = Estimate(trial["value"], *trial["value_ci95"])
    costs = total_bits(trial), trial["bytes_per_step"], trial["memory_bytes"]
    return answer.Point("this run", trial["distance"], value, *costs, summary.get("optimum"))


def _worlds_results(summary: dict[str, Any]) -> list[Part]:
    rows = [
        (name, Estimate(mean, *summary["results_ci95"][name]).text(".2f"))
        for name, mean in summary.get("results", {}).items()
    ]
    table = TextTable(("figure", "mean (95% interval)"), rows)
    return [Part("The world's own figures", "Over evaluation episodes.", table=table)] * bool(rows)


def _learning(run: RunFolder) -> Part:
    rows = [
        plots.mark(f"distance {at.distance}", at.steps, Estimate(at.training_return, None, None))
        for at in run.curve.itertuples()
    ]
    if not rows:
        return Part("Learning", "This run had no training.")
    text = "Training episodes include exploration, so they usually earn less than the value."
    return Part("Learning", text, [plots.curves(rows)])


def _logged(run: RunFolder) -> list[Part]:
    figures = []
    for number, (name, points) in enumerate(run.logged.groupby("name", sort=False)):
        spans = points[["steps", "mean", "lowest", "highest"]].itertuples(index=False)
        rows = [plots.mark(name, steps, Estimate(*span)) for steps, *span in spans]
        figures.append(plots.curves(rows, f"logged-{number}", name, plots.WIDTH))
    text = "Lines are means over the agents, and bands run from the lowest to the highest."
    return [Part(LOGGED, text, figures)] if figures else []


def _from_trace(run: RunFolder, settings: TomlTable, chosen: answer.Point) -> list[Part]:
    if not settings["trace"]["enabled"]:
        return [Part("Messages", "This run kept no trace, because trace.enabled is false.")]
    description, measured = describe(run.trace_folder), settings["view"]["variables"]
    with connect(run.trace_folder) as database:
        return [
            *([] if measured else [network(description, chosen.reach)]),
            who_talks(database, description["agents"]),
            sequence(database, description["agents"]),
            episode(run.trace_folder, database, measured),
        ]


def _settings(settings: TomlTable) -> Part:
    rows = [
        (name, ", ".join(f"{key} = {as_text(value)}" for key, value in section.items()))
        for name, section in settings.items()
        if isinstance(section, dict)
    ]
    return Part(
        "Settings", "With every default filled in.", table=TextTable(("table", "keys"), rows)
    )
