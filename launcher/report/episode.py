"""An episode to step through: the true state beside what one agent was really sent."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import altair as alt
import duckdb
import numpy as np
from numpy.typing import NDArray

from launcher.report.network import agent_menu
from launcher.report.page import BLUE, FAINT, INK, ORANGE, Figure, Part, Row
from launcher.report.placing import MOST_AGENTS, Placed
from launcher.report.stage import PAGE_WIDTH, on_map, on_network
from launcher.traces.permitted import Permitted
from nearsight.run_folder import RunFolder
from nearsight.settings.experiment import Experiment
from nearsight.settings.validation import validate
from nearsight.specs import Variable
from nearsight.trace.rounds import (
    RecordedRound,
    action_text,
    real_actions_of,
    recorded_rounds,
    variables_of,
)
from nearsight.trace.sql import describe

MOST_TICKS = 60
MOST_NUMBERS = 600_000
"""Ticks are added until they hold about this many, which keeps the page small."""
MOST_ROWS = 12
MOST_VARIABLES = 10
ROW_HEIGHT = 24
HEADING = "An episode"


def episode(run: RunFolder, database: duckdb.DuckDBPyConnection, placed: Placed | None) -> Part:
    """It plays on the graph or else on a map of the variables that distance is measured over."""
    folder, experiment = run.trace_folder, validate(Experiment, run.settings)
    measured = experiment.view.variables
    last_begun = database.execute(
        """SELECT tick, phase FROM messages
        WHERE kind = 'begin' AND tick <= (SELECT max(tick) FROM contents)
        ORDER BY tick DESC LIMIT 1"""
    ).fetchone()
    if not last_begun:
        return Part(HEADING, 'This trace keeps no contents. Set trace.payloads = "one".')
    first, phase = last_begun
    description = describe(folder)
    variables = sorted(variables_of(description), key=lambda each: each.name not in measured)
    permitted = Permitted(run, experiment, description)
    rows = _rows(folder, description, first, variables[:MOST_VARIABLES], permitted)
    text = (
        f"The start of the last {phase} episode that was recorded. What the agent saw is "
        "decoded from the bytes that it was sent. State that the world keeps hidden is not traced."
    )
    if any(variable.relative for variable in variables):
        text += " A value with + is counted from its own."
    if len(description["agents"]) > MOST_ROWS:
        text += f" The tables have {MOST_ROWS} agents, those in sight first."
    if len(variables) > MOST_VARIABLES:
        text += f" They have {MOST_VARIABLES} of the {len(variables)} variables."
    chart = _chart(description, variables[:MOST_VARIABLES], placed, rows[-1]["tick"])
    tables = {"episode": rows, "links": placed.links if placed else []}
    return Part(HEADING, text, [Figure("episode", chart, tables)])


def _rows(
    folder: Path,
    description: dict[str, Any],
    first: int,
    variables: Sequence[Variable],
    permitted: Permitted,
) -> list[Row]:
    """One for each tick and agent, with the `watchers` who saw it, and `seen`: what each got."""
    columns = [variables_of(description).index(variable) for variable in variables]
    rows: list[Row] = []
    latest: list[Row] = []
    numbers, real = 0, real_actions_of(description)
    for now in recorded_rounds(folder, first, first + MOST_TICKS):
        if now.batch:
            continue
        if not rows:
            permitted.begin(now)
        if now.actions is not None and now.rewards is not None:
            for row in latest:
                agent = row["id"]
                action = action_text(
                    description["actions"][agent], real[agent], now.actions[agent, ..., 0]
                )
                row["does"] = row["does"] or action
                row["earns"] = f"{round(float(now.rewards[agent, 0]), 4):.3g}"
        if now.views:
            if numbers > MOST_NUMBERS:
                break
            rows += (
                latest := _tick(now, now.tick - first, description["agents"], columns, permitted)
            )
            numbers += sum((len(columns) + 3) * len(row["seen"]) + 20 for row in latest)
    return [row for row in rows if row["earns"]] or rows


def _tick(
    now: RecordedRound, tick: int, names: list[str], columns: list[int], permitted: Permitted
) -> list[Row]:
    rows: list[Row] = [
        {"tick": tick, "id": agent, "agent": name, "state": _short(now.states[agent, columns, 0])}
        | {"does": "", "earns": "", "watchers": [], "seen": []}
        for agent, name in enumerate(names[:MOST_AGENTS])
    ]
    for watcher, view in enumerate(now.views[:MOST_AGENTS]):
        if view.deciding is not None and not view.deciding[0]:
            rows[watcher]["does"] = "(no choice)"  # What it sends on this tick is ignored.
        slots = view.roster.agents[:, 0], view.roster.distances[:, 0], view.states[:, columns, 0]
        shown = permitted.shown(watcher, view.roster)[:, columns, 0].tolist()
        for other, distance, values, known in zip(*map(_short, slots), shown, strict=True):
            if 0 <= other < len(rows) and any(known):
                state = [each if sent else None for each, sent in zip(values, known, strict=True)]
                rows[other]["watchers"].append(watcher)
                rows[other]["seen"].append([*state, distance])
    return rows


def _short(numbers: NDArray[Any]) -> Any:
    """A list, with real numbers cut to what a cell can show."""
    if numbers.dtype.kind == "f":
        numbers = np.where(
            numbers % 1, np.char.mod("%.3g", numbers.round(4)).astype(float), numbers
        )
    return numbers.tolist()


def _chart(
    description: dict[str, Any],
    variables: Sequence[Variable],
    placed: Placed | None,
    last_tick: int,
) -> alt.TopLevelMixin:
    now = (
        alt.Chart(alt.NamedData("episode"))
        .transform_filter("datum.tick == tick")
        .transform_calculate(slot="indexof(datum.watchers, agent)")
    )
    nearest = (
        now.transform_calculate(remote="(datum.slot < 0) * 1e6 + abs(datum.id - agent)")
        .transform_window(rank="row_number()", sort=[alt.SortField("remote")])
        .transform_filter(f"datum.rank <= {MOST_ROWS}")
    )
    names, count = [variable.name for variable in variables], len(variables)
    truth = f"datum.column < {count} ? datum.state[datum.column] : "
    truth += f"datum.column == {count} ? datum.does : datum.earns"
    sent = "datum.slot < 0 ? null : datum.seen[datum.slot][datum.column]"
    longest = max(len(word) for each in variables for word in (each.name, *each.labels))
    longest = max(longest, *(len(action) for own in description["actions"] for action in own))
    step = min(max(7 * longest + 12, 72), 130)
    tables = [
        _table(nearest, "true", count + 2, truth, "''", step).properties(title="What is true"),
        _table(nearest, "seen", count + 1, sent, "signs[datum.column]", step).properties(
            title="What the agent saw"
        ),
    ]
    side_by_side = step * (2 * count + 3) <= PAGE_WIDTH
    panels = [alt.concat(*tables, columns=2 if side_by_side else 1, spacing=30)]
    stage = on_network(now, description, variables[0], placed) if placed else on_map(now, variables)
    slider = alt.binding_range(min=0, max=last_tick, step=1, name="Tick")
    chart: alt.TopLevelMixin = (
        alt.vconcat(stage, *panels)
        .resolve_scale(
            color="independent", fill="independent", stroke="independent", shape="independent"
        )
        .add_params(
            agent_menu(description["agents"]),
            alt.param(name="tick", value=0, bind=slider),
            alt.param(name="names", value=description["agents"][:MOST_AGENTS]),
            alt.param(name="true_columns", value=[*names, "does", "earns"]),
            alt.param(name="seen_columns", value=[*names, "distance"]),
            alt.param(name="labels", value=[*(list(each.labels) for each in variables), [], []]),
            alt.param(name="sizes", value=[*(each.size for each in variables), 0, 0]),
            alt.param(name="signs", value=[*("+" * each.relative for each in variables), ""]),
        )
    )
    return chart


def _table(rows: alt.Chart, side: str, columns: int, value: str, sign: str, step: int) -> Any:
    """`value` and `sign` are formulas for a cell. Its shade rises with a variable's value."""
    plain: dict[str, Any] = {"ticks": False, "domain": False, "labelPadding": 6}
    header = alt.Axis(
        orient="top",
        labelAngle=0,
        labelLimit=step,
        labelExpr=f"{side}_columns[datum.value]",
        **plain,
    )
    chosen = alt.ExprRef(f"datum.value == agent ? '{ORANGE}' : '{FAINT}'")
    names = alt.Axis(labelExpr="names[datum.value]", labelColor=chosen, labelLimit=110, **plain)
    cells = (
        rows.transform_calculate(column=f"sequence({columns})")
        .transform_flatten(["column"])
        .transform_calculate(value=value)
        .transform_calculate(
            text=f"datum.value == null ? '' : {sign} + "
            "(length(labels[datum.column]) ? labels[datum.column][datum.value] : datum.value)",
            shade="datum.value == null ? 0.02 : sizes[datum.column] ? "
            "0.14 + 0.4 * datum.value / sizes[datum.column] : 0.08",
        )
        .encode(alt.X("column:O", title=None, axis=header), alt.Y("id:O", title=None, axis=names))
    )
    return alt.layer(
        cells.mark_rect(stroke="white", strokeWidth=2, color=BLUE).encode(
            alt.FillOpacity("shade:Q", scale=None)
        ),
        cells.mark_text(color=INK, fontSize=12, limit=step - 6).encode(text="text:N"),
    ).properties(width=alt.Step(step), height=alt.Step(ROW_HEIGHT))
