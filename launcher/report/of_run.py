"""The page about one run."""

import functools
import logging
from collections.abc import Callable
from typing import Any

from environment_server.training.checkpoints import Checkpoints
from launcher.report import answer, flows, plots
from launcher.report.episode import episode
from launcher.report.learning import EvaluateSnapshots, learning, with_exploration
from launcher.report.messages import sequence, who_talks
from launcher.report.network import network
from launcher.report.page import Page, Part, Row, TextTable
from launcher.report.placing import Placed, place
from launcher.results.bits import total_bits
from launcher.results.curve import curve_points
from launcher.results.estimates import Estimate
from launcher.results.following import AGENT_COLUMNS, agent_rows, headline, status_of
from launcher.results.frames import as_text
from nearsight.errors import BadInput
from nearsight.run_folder import RunFolder
from nearsight.settings.toml_files import TomlTable
from nearsight.trace.sql import connect, describe

log = logging.getLogger(__name__)

MAILED = """SELECT DISTINCT sender, receiver FROM messages
    WHERE kind = 'letter' AND phase = 'evaluation' AND bytes > 0 ORDER BY ALL"""
FLOWS = "Who receives what"
LOGGED = "What the learners logged"


def run_page(run: RunFolder, evaluate: EvaluateSnapshots) -> Page:
    summary = run.summary
    chosen = _point(summary, summary)
    tried = [_point(trial, summary) for trial in summary.get("distances", [summary])]
    narrowed = [_point(trial, summary, "afresh") for trial in summary.get("narrowed", [])]
    intervals = "95% intervals over evaluation episodes, for this one seed"
    placed = functools.cache(lambda: _placed(run))
    parts = [
        *answer.before_believing([summary]),
        *_unless_damaged(FLOWS, lambda: [_flows(run, placed(), chosen)]),
        answer.trade_off(tried + narrowed, intervals, _pruned(summary)),
        *_worlds_results(summary),
        *([Part("Training stopped early", summary["stopped"])] if "stopped" in summary else []),
        *_unless_damaged("Learning", lambda: [learning(run, evaluate)]),
        *_unless_damaged(LOGGED, lambda: _logged(run)),
        *_unless_damaged("Messages", lambda: _from_trace(run, placed(), chosen.reach)),
        *_unless_damaged("Settings", lambda: [_settings(run.settings)]),
    ]
    lead = answer.lead(chosen, suffices=len(tried) > 1)
    if pruning := summary.get("pruning"):
        lead += f" It needs {len(summary['needs'])} of {pruning['flows']} flows."
    title = f"{what_ran(summary)}, seed {summary['seed']}"
    return Page(title, lead, answer.tiles(chosen, len(tried)), parts)


def unfinished_page(run: RunFolder) -> Page:
    """What is known so far. The curve goes up to the newest checkpoint."""
    status, settings = status_of(run), run.settings
    _, journal = Checkpoints(run.checkpoints_folder).newest()
    points = (
        (steps, distance, at.total_return / at.episodes)
        for steps, _, distance, at in curve_points(journal)
    )
    reach = journal.scope.states
    parts = [
        with_exploration(points, "The run has only got as far as its last checkpoint"),
        Part(
            "The agents",
            "The slowest come first.",
            table=TextTable(AGENT_COLUMNS, agent_rows(status)),
        ),
        *_unless_damaged("Messages", lambda: _from_trace(run, _placed(run), reach)),
        _settings(settings),
    ]
    learner, world = (settings[part]["name"].rpartition(":")[2] for part in ("learner", "world"))
    return Page(f"{learner} on {world}", f"This run is not finished. {headline(status)}", [], parts)


def what_ran(summary: dict[str, Any]) -> str:
    world, learner = (summary[name].rpartition(":")[2] for name in ("world", "learner"))
    return f"{learner} on {world}, {summary['agents']} agent{'s' * (summary['agents'] > 1)}"


def _unless_damaged(heading: str, parts: Callable[[], list[Part]]) -> list[Part]:
    try:
        return parts()
    except BadInput as error:
        log.warning("The report leaves out %s. %s", heading, error)
        return [Part(heading, f"This part is left out. {error}")]


def _point(
    trial: dict[str, Any], summary: dict[str, Any], series: str = "this run"
) -> answer.Point:
    value = Estimate(trial["value"], *trial["value_ci95"])
    costs = total_bits(trial), trial["bytes_per_step"], trial["memory_bytes"]
    return answer.Point(
        series, trial["distance"], value, *costs, summary.get("optimum"), summary.get("bound")
    )


def _worlds_results(summary: dict[str, Any]) -> list[Part]:
    rows = [
        (name, Estimate(mean, *summary["results_ci95"][name]).text(".2f"))
        for name, mean in summary.get("results", {}).items()
    ]
    table = TextTable(("figure", "mean (95% interval)"), rows)
    return [Part("The world's own figures", "Over evaluation episodes.", table=table)] * bool(rows)


def _pruned(summary: dict[str, Any]) -> list[Row]:
    if not (pruning := summary.get("pruning")):
        return []
    best = {each["flows"]: each for each in sorted(pruning["tried"], key=lambda x: x["value"])}
    return [
        plots.mark("pruning", total_bits(each), Estimate(each["value"], *each["value_ci95"]))
        for each in (pruning["unpruned"], *best.values())
    ]


def _placed(run: RunFolder) -> Placed | None:
    """None where there is no graph to draw."""
    settings = run.settings
    if not settings["trace"]["enabled"] or settings["view"]["variables"]:
        return None
    return place(describe(run.trace_folder))


def _flows(run: RunFolder, placed: Placed | None, chosen: answer.Point) -> Part:
    links, figures = run.links, []
    sentences = [
        "A flow is worth the value that the team loses when it is shuffled across copies."
        if links is not None
        else f"To measure what each flow is worth, run nearsight explain on {run.folder.name}."
    ]
    if placed:
        description = describe(run.trace_folder)
        drawn = links
        if drawn is None or description["moving"]:
            with connect(run.trace_folder) as database:
                mailed = database.sql(MAILED).fetchall()
            needs = run.summary.get("needs")
            drawn = flows.unmeasured(description, placed, chosen.reach, needs, mailed)
        if drawn:
            figures.append(flows.arrows(description["agents"], placed, drawn))
            sentences.append("Arrows run to the agent that receives them.")
            sentences += ["Thicker ones are worth more."] * (drawn is links)
    if chosen.bits == 0:
        sentences = ["These agents act on nothing but their own state."]
    return Part(FLOWS, " ".join(sentences), figures + ([flows.ranking(links)] if links else []))


def _logged(run: RunFolder) -> list[Part]:
    figures = []
    for number, (name, points) in enumerate(run.logged.groupby("name", sort=False)):
        spans = points[["steps", "mean", "lowest", "highest"]].itertuples(index=False)
        rows = [plots.mark(name, steps, Estimate(*span)) for steps, *span in spans]
        figures.append(plots.curves(rows, f"logged-{number}", name, plots.WIDTH))
    text = "Lines are means over the agents, and bands run from the lowest to the highest."
    return [Part(LOGGED, text, figures)] if figures else []


def _from_trace(run: RunFolder, placed: Placed | None, reach: float) -> list[Part]:
    if not run.settings["trace"]["enabled"]:
        return [Part("Messages", "This run kept no trace, because trace.enabled is false.")]
    description = describe(run.trace_folder)
    with connect(run.trace_folder) as database:
        return [
            episode(run, database, placed),
            *([network(description, placed, reach)] if placed else []),
            who_talks(database, description["agents"]),
            sequence(database, description["agents"]),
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
