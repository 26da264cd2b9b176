"""Places the agents of a graph on the page."""

from typing import Any, NamedTuple

import altair as alt
import networkx as nx
import numpy as np
from numpy.typing import NDArray

from launcher.report.page import Row

MOST_AGENTS = 256
MOST_NAMED = 40
MOST_LINKS = 4000
MARGIN, WIDEST, LINK_LENGTH = 36, 880, 130


class Placed(NamedTuple):
    graph: "nx.Graph[int]"
    """All of it, although only the first agents are placed."""
    hops: list[dict[int, int]]
    places: NDArray[np.float64]
    """[agent, 2], in pixels."""
    width: float
    height: float

    @property
    def few(self) -> bool:
        return len(self.places) <= MOST_NAMED

    @property
    def axes(self) -> tuple[alt.X, alt.Y]:
        across, down = (alt.Scale(domain=[0, end], nice=False) for end in (self.width, self.height))
        return alt.X("x:Q", axis=None, scale=across), alt.Y("y:Q", axis=None, scale=down)

    @property
    def links(self) -> list[Row]:
        drawn = list(self.graph.subgraph(range(len(self.places))).edges)[:MOST_LINKS]
        ends = (self.places[list(link)].ravel().tolist() for link in drawn)
        return [dict(zip(("x", "y", "x2", "y2"), each, strict=True)) for each in ends]

    def nodes(self, names: list[str]) -> list[Row]:
        places = enumerate(self.places.tolist())
        return [{"id": n, "agent": names[n], "x": x, "y": y} for n, (x, y) in places]

    def lines(self, colour: str) -> alt.Chart:
        lines: alt.Chart = alt.Chart(alt.NamedData("links")).mark_rule(color=colour)
        return lines.encode(*self.axes, x2="x2", y2="y2")


def place(description: dict[str, Any]) -> Placed:
    graph: nx.Graph[int] = nx.empty_graph(len(description["agents"]))
    graph.add_edges_from(description["links"])
    shown = range(min(len(graph), MOST_AGENTS))
    hops = [dict(nx.single_source_shortest_path_length(graph, agent)) for agent in shown]
    widest = max(max(each.values()) for each in hops)
    # Pulling unconnected parts to a finite distance keeps them from flying apart.
    apart = {a: {b: hops[a].get(b, widest + 1) for b in shown} for a in shown}
    layout = nx.kamada_kawai_layout(graph.subgraph(shown), apart)
    places = np.array([layout[agent] for agent in shown])
    spread, directions = np.linalg.eigh(np.cov(places.T, bias=True)) if len(shown) > 1 else (0, 0)
    if np.max(spread) > 1.2 * np.min(spread):  # Lay a long graph across the page.
        places = places @ np.fliplr(directions)
    places -= places.min(axis=0)
    extent = places.max(axis=0).clip(min=1e-9)
    longest = min(LINK_LENGTH * (widest + 0.5), WIDEST - 2 * MARGIN)
    scale = min(longest / extent[0], min(160 + 14 * len(shown), 620) / extent[1])
    width, height = (extent * scale + 2 * MARGIN).round().tolist()
    return Placed(graph, hops, (places * scale + MARGIN).round(1), width, height)
