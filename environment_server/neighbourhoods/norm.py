"""The neighbourhood of a p-norm over state variables. Distances are rounded up."""

import math
from typing import Annotated

import numba
import numpy as np

from environment_server.neighbourhoods.moving import (
    MissProbabilities,
    Moving,
    Sightings,
    store_roster,
)
from nearsight.errors import BadInput
from nearsight.kernels import Flags, Integers, Key, inline, kernel
from nearsight.settings.experiment import ViewSettings
from nearsight.specs import EVERYONE
from nearsight.view import NOBODY, States
from nearsight.world import Layout


class Norm(Moving):
    def __init__(self, layout: Layout, view: ViewSettings) -> None:
        super().__init__(layout, view)
        if view.through:
            raise BadInput("view.through follows a graph, so it cannot go with view.variables.")
        axes = {self.variable("view.variables", name) for name in view.variables}
        # Candidates are looked up along the first axis, and the longest spreads them best.
        self._axes = np.array(sorted(axes, key=lambda axis: (-layout.variables[axis].size, axis)))
        self._sizes = np.array([layout.variables[axis].size for axis in self._axes])
        self._wraps = np.array([layout.variables[axis].wraps for axis in self._axes])
        self._p = math.inf if view.p == "max" else float(view.p)

    def widest(self) -> int:
        spans = np.where(self._wraps, self._sizes // 2, self._sizes - 1)
        return math.ceil(float(np.linalg.norm(spans, self._p)) - 1e-9)

    def _search(
        self, states: States, distance: int, miss: MissProbabilities, key: Key, found: Sightings
    ) -> int:
        space = self._axes, self._sizes, self._wraps, self._p
        return _search(states, *space, distance, miss, key, found)


@inline
def _norm(
    states: States,
    one: int,
    other: int,
    copy: int,
    axes: Integers,
    sizes: Integers,
    wraps: Flags,
    p: float,
) -> int:
    total = 0.0
    for place in range(len(axes)):
        gap = abs(np.int64(states[one, axes[place], copy]) - states[other, axes[place], copy])
        gap = min(gap, sizes[place] - gap) if wraps[place] else gap
        total = max(total, gap) if p == np.inf else total + gap**p
    norm = total if p == np.inf else total ** (1 / p)
    return min(math.ceil(norm - 1e-9), EVERYONE)  # Roots of whole powers can come out a hair high.


@kernel
def _search(
    states: States,
    axes: Integers,
    sizes: Integers,
    wraps: Flags,
    p: Annotated[float, numba.float64],
    distance: int,
    miss: MissProbabilities,
    key: Key,
    found: Sightings,
) -> int:
    """Each agent looks only at the cells within reach, so the cost is linear in the team."""
    agents, _, copies = states.shape
    axis, size, needed = axes[0], sizes[0], 1
    first_at, next_at = np.full(size, NOBODY, np.int16), np.empty(agents, np.int16)
    near = np.empty(agents, np.uint32)
    for copy in range(copies):
        for agent in range(agents):
            cell = states[agent, axis, copy]
            next_at[agent], first_at[cell] = first_at[cell], agent
        for agent in range(agents):
            here, count = np.int64(states[agent, axis, copy]), 0
            behind = min(distance, (size - 1) // 2 if wraps[0] else here)
            ahead = min(distance, size // 2 if wraps[0] else size - 1 - here)
            for offset in range(-behind, ahead + 1):
                cell = here + offset  # A negative index wraps round.
                other = first_at[cell - size if cell >= size else cell]
                while other != NOBODY:
                    apart = abs(offset)
                    if len(axes) > 1:
                        apart = _norm(states, agent, other, copy, axes, sizes, wraps, p)
                    if other != agent and apart <= distance:
                        near[count] = (apart << 16) + other
                        count += 1
                    other = next_at[other]
            needed = max(needed, store_roster(agent, copy, near, count, miss, key, found))
        for agent in range(agents):
            first_at[states[agent, axis, copy]] = NOBODY
    return needed
