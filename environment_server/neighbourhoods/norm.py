"""The neighbourhood of a p-norm over state variables. Distances are rounded up."""

import functools
import math
from typing import Annotated

import numba
import numpy as np
from numpy.typing import NDArray

from environment_server.neighbourhoods.moving import (
    VACANT,
    MissProbabilities,
    Moving,
    Search,
    Sightings,
    is_missed,
    store_roster,
)
from nearsight.errors import BadInput
from nearsight.kernels import BLOCK, Flags, Integers, Key, inline, kernel, reads
from nearsight.settings.experiment import ViewSettings
from nearsight.specs import EVERYONE
from nearsight.view import NOBODY, AnyStates
from nearsight.workers import Workers
from nearsight.world import Layout

MOST_CELLS = 4096
FEW_AGENTS = 48
"""Up to this many, comparing all pairs in all copies at once beats looking in nearby cells."""
Cells = Annotated[NDArray[np.uint16], reads(np.uint16, 2)]
"""[agent, copy]: each one's place along the first axis."""
Units = Annotated[NDArray[np.float64], reads(np.float64, 1)]
"""How much of each variable makes a distance of 1."""


class Norm(Moving):
    def __init__(self, layout: Layout, view: ViewSettings, workers: Workers) -> None:
        super().__init__(layout, view, workers)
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
        on_a_line = len(axes) == 1 and not self._variables[0].is_real
        self._all_pairs = on_a_line and len(layout.agents) <= FEW_AGENTS
        self.nanoseconds = len(layout.agents) if self._all_pairs else self.nanoseconds

    def widest(self) -> int:
        spans = np.diff([each.span for each in self._variables])[:, 0] / self._units
        spans = np.where(self._wraps, self._sizes // 2, spans.clip(max=EVERYONE))
        return min(math.ceil(float(np.linalg.norm(spans, self._p)) - 1e-9), EVERYONE - 1)

    def _search(self, states: AnyStates, distance: int) -> Search:
        along, size = states[:, self._axes[0]], int(self._sizes[0])
        if self._variables[0].is_real:
            # Agents within a distance of each other are no more than that many cells apart.
            along = (along.astype(np.float64) - along.min(axis=0)) / self._units[0]
            along = along.clip(max=MOST_CELLS - 1)
            size = int(along.max()) + 1
        space = self._axes, self._sizes, self._wraps, self._units, self._p
        cells = np.ascontiguousarray(along, np.uint16)
        if self._all_pairs:
            loop = size if self._wraps[0] else 2 * size
            return functools.partial(_compare_all_pairs, cells, loop, distance)
        return functools.partial(_search, states, cells, size, *space, distance)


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
    cells: Cells,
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
    start: int,
    stop: int,
) -> int:
    """Each agent looks only at the cells within reach, so the cost is linear in the team."""
    agents = len(states)
    needed, cells_are_exact = 1, len(axes) == 1 and sizes[0] > 0
    first_at, next_at = np.full(size, NOBODY, np.int16), np.empty(agents, np.int16)
    near = np.empty(agents, np.uint32)
    for copy in range(start, stop):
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


@kernel
def _compare_all_pairs(
    cells: Cells,
    loop: int,
    distance: int,
    miss: MissProbabilities,
    key: Key,
    found: Sightings,
    start: int,
    stop: int,
) -> int:
    """On a loop of that length. No step branches on a copy's state, so each is vectorised."""
    agents, slots, _ = found.shape
    needed, length, reach = 1, np.int32(loop), np.int32(distance)
    for first in range(start, stop, BLOCK):
        sightings = np.empty(min(BLOCK, stop - first), np.uint32)
        for agent in range(agents):
            here, seen = cells[agent, first:], np.ones(len(sightings), np.uint32)
            found[agent, 0, first : first + len(seen)] = agent
            for other in range(agents):
                if other == agent:
                    continue
                there = cells[other, first:]
                for copy in range(len(seen)):
                    gap = np.int32(abs(np.int32(np.int32(here[copy]) - np.int32(there[copy]))))
                    gap = min(gap, np.int32(length - gap))
                    sightings[copy] = np.uint32((gap << 16) + other) if gap <= reach else VACANT
                for copy in range(len(seen) if len(miss) else 0):
                    missed = is_missed(agent, other, first + copy, miss, key)
                    sightings[copy] = VACANT if missed else sightings[copy]
                for copy in range(len(seen)):
                    seen[copy] += sightings[copy] != VACANT
                for slot in range(1, min(slots, other + 2)):  # This is an insertion sort.
                    held = found[agent, slot, first:]
                    for copy in range(len(seen)):
                        old, new = held[copy], sightings[copy]
                        held[copy], sightings[copy] = min(old, new), max(old, new)
            for copy in range(len(seen)):
                needed = max(needed, seen[copy])
    return needed
