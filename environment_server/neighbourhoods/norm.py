"""The neighbourhood of a p-norm over state variables. Distances are rounded up."""

import math
from typing import Annotated

import numba
import numpy as np
from numpy.typing import NDArray

from environment_server.neighbourhoods.moving import (
    MissProbabilities,
    Moving,
    Sightings,
    store_roster,
)
from nearsight.errors import BadInput
from nearsight.kernels import Flags, Integers, Key, inline, kernel, reads
from nearsight.settings.experiment import ViewSettings
from nearsight.specs import EVERYONE
from nearsight.view import NOBODY, AnyStates
from nearsight.world import Layout

MOST_CELLS = 4096
Units = Annotated[NDArray[np.float64], reads(np.float64, 1)]
"""How much of each variable makes a distance of 1."""


class Norm(Moving):
    def __init__(self, layout: Layout, view: ViewSettings) -> None:
        super().__init__(layout, view)
        if view.through:
            raise BadInput("view.through follows a graph, so it cannot go with view.variables.")
        axes = {self.variable("view.variables", name) for name in view.variables}
        spans = {axis: layout.variables[axis].span for axis in axes}
        # Candidates are looked up along the first axis, and the longest spreads them best.
        self._axes = np.array(sorted(axes, key=lambda axis: (np.subtract(*spans[axis]), axis)))
        self._variables = [layout.variables[axis] for axis in self._axes]
        self._sizes = np.array([each.size for each in self._variables])
        self._wraps = np.array([each.wraps for each in self._variables])
        self._units = np.array([view.unit if each.is_real else 1.0 for each in self._variables])
        self._p = math.inf if view.p == "max" else float(view.p)

    def widest(self) -> int:
        spans = np.diff([each.span for each in self._variables])[:, 0] / self._units
        spans = np.where(self._wraps, self._sizes // 2, spans.clip(max=EVERYONE))
        return min(math.ceil(float(np.linalg.norm(spans, self._p)) - 1e-9), EVERYONE - 1)

    def _search(
        self, states: AnyStates, distance: int, miss: MissProbabilities, key: Key, found: Sightings
    ) -> int:
        along, size = states[:, self._axes[0]], int(self._sizes[0])
        if self._variables[0].is_real:
            # Agents within a distance of each other are no more than that many cells apart.
            along = (along.astype(np.float64) - along.min(axis=0)) / self._units[0]
            along = along.clip(max=MOST_CELLS - 1)
            size = int(along.max()) + 1
        space = self._axes, self._sizes, self._wraps, self._units, self._p
        cells = np.ascontiguousarray(along, np.uint16)
        return _search(states, cells, size, *space, distance, miss, key, found)


@inline
def _norm(
    states: AnyStates,
    one: int,
    other: int,
    copy: int,
    axes: Integers,
    sizes: Integers,
    wraps: Flags,
    units: Units,
    p: float,
) -> int:
    total = 0.0
    for place in range(len(axes)):
        gap = abs(np.float64(states[one, axes[place], copy]) - states[other, axes[place], copy])
        gap = min(gap, sizes[place] - gap) if wraps[place] else gap / units[place]
        total = max(total, gap) if p == np.inf else total + gap**p
    norm = total if p == np.inf else total ** (1 / p)
    return math.ceil(min(norm - 1e-9, EVERYONE))  # Roots of whole powers can come out a hair high.


@kernel
def _search(
    states: AnyStates,
    cells: Annotated[NDArray[np.uint16], reads(np.uint16, 2)],
    size: int,
    axes: Integers,
    sizes: Integers,
    wraps: Flags,
    units: Units,
    p: Annotated[float, numba.float64],
    distance: int,
    miss: MissProbabilities,
    key: Key,
    found: Sightings,
) -> int:
    """Each agent looks only at the cells within reach, so the cost is linear in the team."""
    agents, _, copies = states.shape
    needed, cells_are_exact = 1, len(axes) == 1 and sizes[0] > 0
    first_at, next_at = np.full(size, NOBODY, np.int16), np.empty(agents, np.int16)
    near = np.empty(agents, np.uint32)
    for copy in range(copies):
        for agent in range(agents):
            cell = cells[agent, copy]
            next_at[agent], first_at[cell] = first_at[cell], agent
        for agent in range(agents):
            here, count = np.int64(cells[agent, copy]), 0
            behind = min(distance, (size - 1) // 2 if wraps[0] else here)
            ahead = min(distance, size // 2 if wraps[0] else size - 1 - here)
            for offset in range(-behind, ahead + 1):
                cell = here + offset  # A negative index wraps round.
                other = first_at[cell - size if cell >= size else cell]
                while other != NOBODY:
                    apart = abs(offset)
                    if not cells_are_exact:
                        apart = _norm(states, agent, other, copy, axes, sizes, wraps, units, p)
                    if other != agent and apart <= distance:
                        near[count] = (apart << 16) + other
                        count += 1
                    other = next_at[other]
            needed = max(needed, store_roster(agent, copy, near, count, miss, key, found))
        for agent in range(agents):
            first_at[cells[agent, copy]] = NOBODY
    return needed
