"""Hops in a graph, where sight passes only through agents in certain states, or can miss."""

import functools
import itertools
from typing import Annotated

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from environment_server.neighbourhoods.hops import Hops
from environment_server.neighbourhoods.moving import (
    MissProbabilities,
    Moving,
    Search,
    Sightings,
    looked_up,
    store_roster,
)
from nearsight.kernels import Integers, Key, kernel, reads
from nearsight.settings.experiment import ViewSettings
from nearsight.view import AnyStates
from nearsight.workers import Workers
from nearsight.world import Layout


class Paths(Moving):
    """The two ends of a path can be in any state. That keeps sight symmetric."""

    def __init__(
        self, layout: Layout, view: ViewSettings, workers: Workers, graph: "nx.Graph[int]"
    ) -> None:
        super().__init__(layout, view, workers)
        self._graph = nx.Graph(graph)
        links = [sorted(self._graph[agent]) for agent in range(len(layout.agents))]
        self._links = np.fromiter(itertools.chain(*links), np.int64)
        self._first_link = np.cumsum([0, *map(len, links)])
        self._through = [
            self.by_value("view.through", name, dict.fromkeys(np.atleast_1d(values).tolist(), 1))
            for name, values in view.through.items()
        ]

    def widest(self) -> int:
        # A way round a blocked agent can be longer than any shortest path.
        return len(self._graph) - 1 if self._through else Hops(self._graph).widest()

    def _search(self, states: AnyStates, distance: int) -> Search:
        clear = np.ones(states[:, 0].shape, np.bool_)
        for each in self._through:
            clear &= looked_up(states, *each) > 0
        return functools.partial(_search, self._first_link, self._links, clear, distance)


@kernel
def _search(
    first_link: Integers,
    links: Integers,
    clear: Annotated[NDArray[np.bool_], reads(np.bool_, 2)],
    distance: int,
    miss: MissProbabilities,
    key: Key,
    found: Sightings,
    start: int,
    stop: int,
) -> int:
    """Breadth first from each agent, in each copy."""
    agents, copies = clear.shape
    near, reached_by, needed = np.empty(agents, np.uint32), np.full(agents, -1), 1
    for agent in range(agents):
        for copy in range(start, stop):
            search = reached_by[agent] = agent * copies + copy
            here, hops, count, done = agent, 0, 0, 0
            while hops < distance:
                if here == agent or clear[here, copy]:
                    for link in range(first_link[here], first_link[here + 1]):
                        if reached_by[links[link]] != search:
                            reached_by[links[link]] = search
                            near[count] = ((hops + 1) << 16) + links[link]
                            count += 1
                if done == count:
                    break
                hops, here = divmod(np.int64(near[done]).item(), 1 << 16)
                done += 1
            needed = max(needed, store_roster(agent, copy, near, count, miss, key, found))
    return needed
