"""What moving neighbourhoods share: missed sightings, and a roster for each copy."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from environment_server.neighbourhoods.neighbourhood import Neighbourhood
from nearsight.draws import draw, fresh_key
from nearsight.errors import BadInput, RunFailed
from nearsight.kernels import Key, inline, kernel, reads, writes
from nearsight.limits import MAX_AGENTS, MAX_SIGHTINGS
from nearsight.settings.experiment import ViewSettings
from nearsight.settings.validation import suggest
from nearsight.view import AnyStates, Roster
from nearsight.workers import Workers
from nearsight.world import Layout

Sightings = Annotated[NDArray[np.uint32], writes(np.uint32, 3)]
"""[agent, slot, copy]: distance × 2^16 + id, so that plain order is the order of a roster."""
VACANT = np.uint32(0xFFFFFFFF)  # NOBODY, after all others
MissProbabilities = Annotated[NDArray[np.float32], reads(np.float32, 2)]
"""[agent, copy], or empty if nobody is ever missed."""
Search = Callable[[MissProbabilities, Key, Sightings, int, int], int]
"""Fills in the rosters of a range of copies, and returns the most slots that any needed."""


class Moving(Neighbourhood):
    moving = True
    nanoseconds = 30.0
    """About how long one agent's roster takes in one copy."""

    def __init__(self, layout: Layout, view: ViewSettings, workers: Workers) -> None:
        self._layout, self._workers = layout, workers
        self._slots = 1
        by_state = view.miss if isinstance(view.miss, dict) else {}
        self._miss = [self.by_value("view.miss", *each) for each in by_state.items()]
        self._always_miss = 0 if isinstance(view.miss, dict) else view.miss

    @abstractmethod
    def _search(self, states: AnyStates, distance: int) -> Search: ...

    def rosters(
        self, states: AnyStates, distance: int, rng: np.random.Generator
    ) -> Sequence[Roster]:
        agents, _, copies = states.shape
        probabilities = [looked_up(states, *each) for each in self._miss]
        if self._always_miss:
            probabilities = [np.full((agents, copies), self._always_miss, np.float32)]
        miss = np.max(probabilities, axis=0) if probabilities else np.empty((0, 0), np.float32)
        search, key = self._search(states, distance), fresh_key(rng)
        while True:
            if agents * self._slots * copies > MAX_SIGHTINGS:
                raise RunFailed(
                    f"{agents} agents that see up to {self._slots} each, in {copies} copies, are "
                    "too many. Lower view.distance, training.copies or evaluation.copies."
                )
            shape = agents, self._slots, copies
            found, ids, distances = (np.empty(shape, kind) for kind in ("u4", "i2", "u2"))
            arrays = miss, key, found, ids, distances
            parts = self._workers.split(_fill, copies, agents * self.nanoseconds, search, *arrays)
            if (needed := max(slots for slots, _ in parts)) <= self._slots:
                used = np.max([each for _, each in parts], axis=0).tolist()
                return [Roster(ids[i, :n], distances[i, :n]) for i, n in enumerate(used)]
            self._slots = needed

    def variable(self, setting: str, name: str) -> int:
        names = [variable.name for variable in self._layout.variables]
        if name.lower() not in map(str.lower, names):
            raise BadInput(
                f"{setting}: this world has no variable {name!r}. {suggest(name, names)}"
            )
        return [each.lower() for each in names].index(name.lower())

    def by_value(
        self, setting: str, name: str, numbers: Mapping[Any, float]
    ) -> tuple[int, NDArray[np.float32]]:
        """A variable's index, and an array that holds the number given for each of its values."""
        index = self.variable(setting, name)
        variable = self._layout.variables[index]
        if variable.is_real:
            raise BadInput(f"{setting}: {name} is a real number, so its values cannot be listed.")
        labels = [str(label).lower() for label in variable.labels or range(variable.size)]
        table = np.zeros(variable.size, np.float32)
        for value, number in numbers.items():
            if (label := str(value).lower()) not in labels:
                raise BadInput(
                    f"{setting}: {name} is never {value!r}. {suggest(label, labels[:20])}"
                )
            table[labels.index(label)] = number
        return index, table


def looked_up(
    states: AnyStates, variable: int, by_value: NDArray[np.float32]
) -> NDArray[np.float32]:
    """[agent, copy]. Among real variables, a whole one is held as a float."""
    return by_value[states[:, variable].astype(np.intp)]


def _fill(
    search: Search,
    miss: MissProbabilities,
    key: Key,
    found: Sightings,
    ids: NDArray[np.int16],
    distances: NDArray[np.uint16],
    start: int,
    stop: int,
) -> tuple[int, NDArray[np.int64]]:
    found[..., start:stop] = VACANT
    return search(miss, key, found, start, stop), _split(found, ids, distances, start, stop)


@inline
def is_missed(agent: int, other: int, copy: int, miss: MissProbabilities, key: Key) -> Any:
    """One draw serves the pair, so that both see each other or neither does."""
    pair = (copy * MAX_AGENTS + min(agent, other)) * MAX_AGENTS + max(agent, other)
    return draw(key, pair) < max(miss[agent, copy], miss[other, copy])


@inline
def store_roster(
    agent: int,
    copy: int,
    near: NDArray[np.uint32],
    count: int,
    miss: MissProbabilities,
    key: Key,
    found: Sightings,
) -> int:
    """Put in order those of the first `count` in `near` that are not missed, and store them."""
    kept = 0
    for place in range(count):
        sighting = near[place]
        if len(miss) and is_missed(agent, np.int64(sighting).item() & 0xFFFF, copy, miss, key):
            continue
        slot = kept
        while slot and near[slot - 1] > sighting:
            near[slot] = near[slot - 1]
            slot -= 1
        near[slot] = sighting
        kept += 1
    found[agent, 0, copy] = agent
    for slot in range(min(kept, found.shape[1] - 1)):
        found[agent, slot + 1, copy] = near[slot]
    return kept + 1


@kernel
def _split(
    found: Sightings,
    ids: Annotated[NDArray[np.int16], writes(np.int16, 3)],
    distances: Annotated[NDArray[np.uint16], writes(np.uint16, 3)],
    start: int,
    stop: int,
) -> NDArray[np.int64]:
    """Return how many slots each agent uses."""
    used = np.zeros(len(found), np.int64)
    for agent in range(len(found)):
        for slot in range(found.shape[1]):
            sightings, nearest = found[agent, slot, start:stop], VACANT
            who, how_far = ids[agent, slot, start:], distances[agent, slot, start:]
            for copy in range(len(sightings)):
                sighting = sightings[copy]
                who[copy], how_far[copy] = sighting, 0 if sighting == VACANT else sighting >> 16
                nearest = min(nearest, sighting)
            used[agent] += nearest != VACANT
    return used
