"""Who talks to whom, and a sequence diagram of a few messages."""

import altair as alt
import duckdb

from launcher.report.page import BLUE, FAINT, INK, ORANGE, PALE, Figure, Part
from launcher.report.plots import SHORT_NUMBERS
from nearsight.trace.sql import rows_of, server_name

MOST_IN_MATRIX = 24
MOST_LIFELINES = 4
MOST_ARROWS = 40
TICKS_DRAWN = 3


def who_talks(database: duckdb.DuckDBPyConnection, agents: list[str]) -> Part:
    ends = [server_name(agents), *agents[:MOST_IN_MATRIX]]
    database.execute(
        """CREATE TEMP TABLE totals AS SELECT sender, receiver, kind,
            sum(count) AS messages, sum(bytes) AS bytes FROM messages GROUP BY ALL"""
    )
    sums = "sum(messages) AS messages, sum(bytes) AS bytes FROM totals"
    kinds = rows_of(database, f"SELECT kind, {sums} GROUP BY ALL ORDER BY bytes DESC, kind")
    links = rows_of(
        database,
        f"SELECT sender, receiver, {sums} WHERE sender IN $ends AND receiver IN $ends "
        "GROUP BY ALL ORDER BY ALL",
        ends=ends,
    )
    counts = [alt.Tooltip(f"{name}:Q", format=",") for name in ("messages", "bytes")]
    side, order = min(34 * len(ends) + 70, 440), alt.Scale(domain=ends, paddingInner=0.06)
    upright = len(ends) < 8 and max(map(len, ends)) < 7
    header = alt.Axis(orient="top", labelLimit=90, labelAngle=0 if upright else -90)
    shade = alt.Scale(scheme="blues", zero=True)
    matrix = (
        alt.Chart(alt.NamedData("links"), width=side, height=side, view={"fill": "#f7f9fb"})
        .mark_rect()
        .encode(
            alt.X("receiver:N", scale=order, axis=header),
            alt.Y("sender:N", scale=order, axis=alt.Axis(labelLimit=90)),
            alt.Color("bytes:Q", scale=shade, legend=alt.Legend(labelExpr=SHORT_NUMBERS)),
            tooltip=["sender:N", "receiver:N", *counts],
        )
    )
    bars = (
        alt.Chart(alt.NamedData("kinds"), width=240, height=alt.Step(20))
        .mark_bar(color=BLUE)
        .encode(
            alt.X("bytes:Q", axis=alt.Axis(labelExpr=SHORT_NUMBERS, tickCount=4)),
            alt.Y("kind:N", sort=None, title=None),
            tooltip=["kind:N", *counts],
        )
    )
    text = f"{sum(kind['messages'] for kind in kinds):,} messages in all. "
    if any(kind["kind"] == "letter" for kind in kinds):
        text += "Letters go through the server, and are shown from their writer to their reader."
    else:
        text += "These agents send no mail, so they talk only to the server."
    if len(agents) > MOST_IN_MATRIX:
        text += f" The matrix has the first {MOST_IN_MATRIX} agents."
    figures = [Figure("traffic", matrix, {"links": links}), Figure("kinds", bars, {"kinds": kinds})]
    return Part("Who talks to whom", text, figures)


def sequence(database: duckdb.DuckDBPyConnection, agents: list[str]) -> Part:
    ends = [server_name(agents), *agents[:MOST_LIFELINES]]
    arrows = rows_of(
        database,
        """WITH begun AS (
            SELECT tick AS first FROM messages WHERE kind = 'begin' AND tick IS NOT NULL
            ORDER BY phase = 'training' DESC, tick LIMIT 1
        )
        SELECT tick - first AS tick, sender, receiver, kind, bytes FROM messages, begun
        WHERE messages.tick >= first AND messages.tick < first + $ticks AND batch = 0
            AND sender IN $ends AND receiver IN $ends
        ORDER BY round, time LIMIT $most""",
        ends=ends,
        ticks=TICKS_DRAWN,
        most=MOST_ARROWS,
    )
    heading = "The first messages"
    if not arrows:
        return Part(heading, "The trace reached trace.limit_mb before the first episode.")
    for order, arrow in enumerate(arrows):
        rightwards = ends.index(arrow["sender"]) < ends.index(arrow["receiver"])
        arrow |= {"order": order, "heading": 1 if rightwards else -1}
    text = (
        f"The start of the first episode, for the server and {len(ends) - 1} of the agents. "
        "Each message carries many copies of the world."
    )
    tables = {"arrows": arrows, "ends": [{"end": end} for end in ends]}
    return Part(heading, text, [Figure("sequence", _diagram(ends), tables)])


def _diagram(ends: list[str]) -> alt.TopLevelMixin:
    axis = alt.Axis(
        orient="top", labelAngle=0, labelColor=INK, labelFontWeight="bold", labelLimit=150
    )
    across = alt.Scale(type="point", domain=ends, padding=0.5)

    def at(field: str) -> alt.X:
        return alt.X(f"{field}:N", scale=across, title=None, axis=axis)

    arrows = alt.Chart(alt.NamedData("arrows")).encode(
        alt.Y("order:O", axis=None, scale=alt.Scale(padding=1.2))
    )
    colour = alt.when("datum.kind == 'letter'").then(alt.value(ORANGE)).otherwise(alt.value(BLUE))
    label = "datum.kind + ', ' + format(datum.bytes, ',') + ' B'"
    towards = alt.ExprRef("datum.heading > 0 ? 'right' : 'left'")
    chart: alt.TopLevelMixin = alt.layer(
        alt.Chart(alt.NamedData("ends")).mark_rule(color=PALE, strokeWidth=2).encode(at("end")),
        arrows.mark_rule().encode(at("sender"), x2="receiver:N", color=colour),
        arrows.mark_point(
            shape=alt.ExprRef("datum.heading > 0 ? 'triangle-right' : 'triangle-left'"),
            xOffset=alt.ExprRef("-4 * datum.heading"),
            filled=True,
            opacity=1,
            size=55,
        ).encode(at("receiver"), color=colour),
        arrows.transform_calculate(label=label)
        .mark_text(align=towards, dx=alt.ExprRef("-14 * datum.heading"), dy=-6, color=INK)
        .encode(at("receiver"), text="label:N"),
        arrows.transform_aggregate(order="min(order)", groupby=["tick"])
        .transform_calculate(label="'tick ' + datum.tick")
        .mark_text(align="left", x=0, color=FAINT, fontSize=12)
        .encode(text="label:N"),
    ).properties(width=170 * len(ends), height=alt.Step(18))
    return chart
