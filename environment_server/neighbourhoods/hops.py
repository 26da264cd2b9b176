"""The fixed neighbourhood: everyone within a number of hops in the world's graph."""

import functools
from collections.abc import Sequence

import networkx as nx
import numpy as np

from environment_server.neighbourhoods.neighbourhood import Neighbourhood
from nearsight.specs import EVERYONE
from nearsight.view import AnyStates, Roster


class Hops(Neighbourhood):
    moving = False

    def __init__(self, graph: "nx.Graph[int]") -> None:
        self._graph = nx.Graph(graph)  # Sight ignores direction.
        self.within = functools.cache(self._within)

    def rosters(
        self, states: AnyStates, distance: int, rng: np.random.Generator
    ) -> Sequence[Roster]:
        return self.within(distance)

    def fixed(self, distance: int) -> Sequence[Roster]:
        return self.within(distance)

    def widest(self) -> int:
        parts = nx.connected_components(self._graph)
        return max(nx.diameter(self._graph.subgraph(part).copy(), usebounds=True) for part in parts)

    def most_in_sight(self, distance: int) -> int:
        return len(self._graph) if distance == EVERYONE else max(map(len, self.within(distance)))

    def _within(self, distance: int) -> list[Roster]:
        unlinked = dict.fromkeys(self._graph, EVERYONE) if distance == EVERYONE else {}
        rosters = []
        for agent in range(len(self._graph)):
            hops = unlinked | dict(
                nx.single_source_shortest_path_length(self._graph, agent, distance)
            )
            distances, agents = np.array(sorted(zip(hops.values(), hops, strict=True))).T[..., None]
            rosters.append(Roster(agents.astype(np.int16), distances.astype(np.uint16)))
        return rosters
