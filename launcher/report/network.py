"""The world's graph, with a chosen agent's neighbourhood."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import networkx as nx

from launcher.report.page import BLUE, INK, ORANGE, Figure, Part

MOST_AGENTS = 256
MOST_NAMED = 40
MOST_LINKS = 4000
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


def network(description: dict[str, Any], reach: float) -> Part:
    names = description["agents"]
    whole: nx.Graph[int] = nx.empty_graph(len(names))
    whole.add_edges_from(description["links"])
    shown = range(min(len(names), MOST_AGENTS))
    graph = whole.subgraph(shown).copy()
    hops = [nx.single_source_shortest_path_length(whole, agent) for agent in shown]
    widest = max(max(each.values()) for each in hops)
    # Pulling unconnected parts to a finite distance keeps them from flying apart.
    apart = {a: {b: hops[a].get(b, widest + 1) for b in shown} for a in shown}
    places = {a: xy.round(3).tolist() for a, xy in nx.kamada_kawai_layout(graph, apart).items()}
    nodes = [
        {"id": a, "agent": names[a], "x": places[a][0], "y": places[a][1]}
        | {"hops": [hops[a].get(b, UNREACHABLE) for b in shown]}
        for a in shown
    ]
    links = [
        dict(zip(("x", "y", "x2", "y2"), (*places[a], *places[b]), strict=True))
        for a, b in list(graph.edges)[:MOST_LINKS]
    ]
    text = "Choose an agent and a distance to see who is in its sight."
    if description["moving"]:
        text += " In this run, states or misses hide some of them. The episode below shows which."
    if (len(nodes), len(links)) != (len(names), whole.number_of_edges()):
        text += f" Only the first {len(nodes)} agents and {len(links):,} links are drawn."
    chart = _chart(names, widest, int(min(reach, widest)))
    return Part("The network", text, [Figure("network", chart, {"nodes": nodes, "links": links})])


def _chart(names: Sequence[str], widest: int, distance: int) -> alt.TopLevelMixin:
    few = len(names) <= MOST_NAMED
    side = min(200 + 14 * len(names), 640)
    square = alt.Scale(domain=[-1.12, 1.12], nice=False)
    x, y = alt.X("x:Q", axis=None, scale=square), alt.Y("y:Q", axis=None, scale=square)
    nodes = (
        alt.Chart(alt.NamedData("nodes"))
        .transform_calculate(sight=sight_formula("datum.hops[agent] <= distance"))
        .encode(x, y)
    )
    size = alt.when("datum.hops[agent] <= distance").then(alt.value(260 if few else 110))
    layers = [
        alt.Chart(alt.NamedData("links")).mark_rule(color="#c5ccd4").encode(x, y, x2="x2", y2="y2"),
        nodes.mark_circle(opacity=1, stroke="white").encode(
            color=by_sight(), size=size.otherwise(alt.value(260 if few else 40)), tooltip="agent:N"
        ),
        nodes.transform_filter("true" if few else "datum.id == agent")
        .mark_text(dy=-17, color=INK, fontSize=12, limit=130)
        .encode(text="agent:N"),
    ]
    slider = alt.binding_range(min=0, max=widest, step=1, name="Distance")
    controls = agent_menu(names), alt.param(name="distance", value=distance, bind=slider)
    chart: alt.TopLevelMixin = alt.layer(*layers, width=side, height=side).add_params(*controls)
    return chart
