"""What moving neighbourhoods share: missed sightings, and a roster for each copy."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from environment_server.neighbourhoods.neighbourhood import Neighbourhood
from nearsight.errors import BadInput, RunFailed
from nearsight.kernels import Key, draw, fresh_key, inline, kernel, reads, writes
from nearsight.limits import MAX_AGENTS, MAX_SIGHTINGS
from nearsight.settings.experiment import ViewSettings
from nearsight.settings.validation import suggest
from nearsight.view import AnyStates, Distances, Ids, Roster
from nearsight.world import Layout

Sightings = Annotated[NDArray[np.uint32], writes(np.uint32, 3)]
"""[agent, slot, copy]: distance × 2^16 + id, so that plain order is the order of a roster."""
VACANT = 0x0000FFFF  # NOBODY, at distance 0
MissProbabilities = Annotated[NDArray[np.float32], reads(np.float32, 2)]
"""[agent, copy], or empty if nobody is ever missed."""


class Moving(Neighbourhood):
    moving = True

    def __init__(self, layout: Layout, view: ViewSettings) -> None:
        self._layout = layout
        self._slots = 1
        by_state = view.miss if isinstance(view.miss, dict) else {}
        self._miss = [self.by_value("view.miss", *each) for each in by_state.items()]
        self._always_miss = 0 if isinstance(view.miss, dict) else view.miss

    @abstractmethod
    def _search(
        self, states: AnyStates, distance: int, miss: MissProbabilities, key: Key, found: Sightings
    ) -> int:
        """Call `store_roster` for each agent and copy. Return the most slots that any needed."""

    def rosters(
        self, states: AnyStates, distance: int, rng: np.random.Generator
    ) -> Sequence[Roster]:
        agents, _, copies = states.shape
        probabilities = [looked_up(states, *each) for each in self._miss]
        if self._always_miss:
            probabilities = [np.full((agents, copies), self._always_miss, np.float32)]
        miss = np.max(probabilities, axis=0) if probabilities else np.empty((0, 0), np.float32)
        key = fresh_key(rng)
        while True:
            if agents * self._slots * copies > MAX_SIGHTINGS:
                raise RunFailed(
                    f"{agents} agents that see up to {self._slots} each, in {copies} copies, are "
                    "too many. Lower view.distance, training.copies or evaluation.copies."
                )
            found = np.full((agents, self._slots, copies), VACANT, np.uint32)
            needed = self._search(states, distance, miss, key, found)
            if needed <= self._slots:
                ids, distances, used = _split(found)
                return [Roster(ids[i, :n], distances[i, :n]) for i, n in enumerate(used.tolist())]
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
        if len(miss):
            # One draw for the pair, so that both see each other or neither does.
            other = np.int64(sighting).item() & 0xFFFF
            pair = (copy * MAX_AGENTS + min(agent, other)) * MAX_AGENTS + max(agent, other)
            if draw(key, pair)[0] < max(miss[agent, copy], miss[other, copy]):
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
def _split(found: Sightings) -> tuple[Ids, Distances, NDArray[np.int64]]:
    agents, slots, copies = found.shape
    ids, distances = np.empty(found.shape, np.int16), np.empty(found.shape, np.uint16)
    used = np.zeros(agents, np.int64)
    for agent in range(agents):
        for slot in range(slots):
            sightings, anyone = found[agent, slot], False
            who, how_far = ids[agent, slot], distances[agent, slot]
            for copy in range(copies):
                who[copy], how_far[copy] = sightings[copy], sightings[copy] >> 16
                anyone |= sightings[copy] != VACANT
            if not anyone:
                break
            used[agent] += 1
    return ids, distances, used
