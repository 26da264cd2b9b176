"""Distances between agents, worked out by brute force for the audit.

This shares no code with the server's neighbourhoods, so that a fault in them cannot hide here too.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearsight.specs import EVERYONE
from nearsight.trace.rounds import variables_of

Distances = NDArray[np.float64]


class TrueDistances:
    def __init__(self, description: dict[str, Any], view: dict[str, Any]) -> None:
        self._view = view
        self._variables = {
            variable.name.lower(): (index, variable)
            for index, variable in enumerate(variables_of(description))
        }
        self._linked = np.zeros((len(description["agents"]),) * 2, np.float32)
        for one, other in description["links"] or ():
            self._linked[one, other] = self._linked[other, one] = 1
        self._fixed: dict[int, Distances] = {}

    def from_agent(self, agent: int, states: NDArray[Any]) -> Distances:
        """[agent, copy], or one column where it is the same in all copies."""
        if self._view["variables"]:
            return self._norm(agent, states.astype(float))
        if self._view["through"]:
            return self._hops(agent, self._clear(states))
        if agent not in self._fixed:
            self._fixed[agent] = self._hops(agent, np.ones((len(states), 1), bool))
        return self._fixed[agent]

    def _norm(self, agent: int, states: NDArray[Any]) -> Distances:
        gaps = []
        for name in {name.lower() for name in self._view["variables"]}:
            index, variable = self._variables[name]
            gap = np.abs(states[:, index] - states[agent, index])
            gap /= self._view["unit"] if variable.is_real else 1
            gaps.append(np.minimum(gap, variable.size - gap) if variable.wraps else gap)
        order = np.inf if self._view["p"] == "max" else self._view["p"]
        return np.minimum(np.ceil(np.linalg.norm(gaps, order, axis=0).round(9)), EVERYONE)  # type: ignore[no-any-return]

    def _clear(self, states: NDArray[Any]) -> NDArray[np.bool_]:
        clear = np.ones(states[:, 0].shape, bool)
        for name, values in self._view["through"].items():
            index, variable = self._variables[name.lower()]
            labels = np.array(
                [str(each).lower() for each in variable.labels or range(variable.size)]
            )
            wanted = [str(value).lower() for value in np.atleast_1d(values)]
            clear &= np.isin(labels, wanted)[states[:, index].astype(int)]
        return clear

    def _hops(self, agent: int, clear: NDArray[np.bool_]) -> Distances:
        hops = np.full(clear.shape, float(EVERYONE))
        hops[agent] = 0
        frontier, distance = hops == 0, 0
        while frontier.any():
            distance, rows = distance + 1, frontier.any(axis=1)
            reached = (self._linked[rows].T @ frontier[rows] > 0) & (hops == EVERYONE)
            hops[reached] = distance
            frontier = reached & clear
        return hops
