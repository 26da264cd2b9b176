"""The world's graph, with a chosen agent's neighbourhood."""

from collections.abc import Sequence
from typing import Any

import altair as alt

from launcher.report.page import BLUE, INK, ORANGE, Figure, Part
from launcher.report.placing import MOST_AGENTS, Placed

UNREACHABLE = 9999
SIGHT = ("chosen", "in sight", "out of sight")


def agent_menu(names: Sequence[str]) -> alt.Parameter:
    shown = list(names[:MOST_AGENTS])
    menu = alt.binding_select(options=list(range(len(shown))), labels=shown, name="Agent")
    return alt.param(name="agent", value=0, bind=menu)


def by_sight() -> alt.Color:
    scale = alt.Scale(domain=list(SIGHT), range=[ORANGE, BLUE, "#c5ccd4"])
    return alt.Color("sight:N", scale=scale, legend=alt.Legend(title=None, orient="bottom"))


def sight_formula(in_sight: str) -> str:
    return f"datum.id == agent ? '{SIGHT[0]}' : {in_sight} ? '{SIGHT[1]}' : '{SIGHT[2]}'"


def network(description: dict[str, Any], placed: Placed, reach: float) -> Part:
    names, shown = description["agents"], range(len(placed.places))
    widest = max(max(each.values()) for each in placed.hops)
    nodes = [
        node | {"hops": [hops.get(other, UNREACHABLE) for other in shown]}
        for node, hops in zip(placed.nodes(names), placed.hops, strict=True)
    ]
    links = placed.links
    text = "Choose an agent and a distance to see who is in its sight."
    if description["moving"]:
        text += " In this run, states or misses hide some of them. The episode below shows which."
    if (len(nodes), len(links)) != (len(names), placed.graph.number_of_edges()):
        text += f" Only the first {len(nodes)} agents and {len(links):,} links are drawn."
    chart = _chart(names, placed, widest, int(min(reach, widest)))
    return Part("The network", text, [Figure("network", chart, {"nodes": nodes, "links": links})])


def _chart(names: Sequence[str], placed: Placed, widest: int, distance: int) -> alt.TopLevelMixin:
    few, (x, y) = placed.few, placed.axes
    nodes = (
        alt.Chart(alt.NamedData("nodes"))
        .transform_calculate(sight=sight_formula("datum.hops[agent] <= distance"))
        .encode(x, y)
    )
    size = alt.when("datum.hops[agent] <= distance").then(alt.value(260 if few else 110))
    layers = [
        placed.lines("#c5ccd4"),
        nodes.mark_circle(opacity=1, stroke="white").encode(
            color=by_sight(), size=size.otherwise(alt.value(260 if few else 40)), tooltip="agent:N"
        ),
        nodes.transform_filter("true" if few else "datum.id == agent")
        .mark_text(dy=-17, color=INK, fontSize=12, limit=130)
        .encode(text="agent:N"),
    ]
    slider = alt.binding_range(min=0, max=widest, step=1, name="Distance")
    controls = agent_menu(names), alt.param(name="distance", value=distance, bind=slider)
    chart: alt.TopLevelMixin = alt.layer(
        *layers, width=placed.width, height=placed.height
    ).add_params(*controls)
    return chart
