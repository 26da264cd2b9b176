"""What an agent perceives. The last axis of every array runs over the copies of the world."""

from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from nearsight.bitpack import PackedMeans, PackedRows
from nearsight.kernels import Flags, Floats, inline, reads

NOBODY = -1

Ids = Annotated[NDArray[np.int16], reads(np.int16, 2)]
Distances = Annotated[NDArray[np.uint16], reads(np.uint16, 2)]
States = Annotated[NDArray[np.unsignedinteger[Any]], reads(np.uint8, 3), reads(np.uint16, 3)]
AnyStates = Annotated[NDArray[Any], reads(np.uint8, 3), reads(np.uint16, 3), reads(np.float32, 3)]
"""States in a world that may have real variables."""
Actions = Annotated[NDArray[np.uint8], reads(np.uint8, 1)]
Allowed = Annotated[NDArray[np.bool_], reads(np.bool_, 2)]
JointActions = Annotated[NDArray[np.uint8], reads(np.uint8, 2)]


Array = TypeVar("Array")


@inline
def per_copy(slot: NDArray[Any], copies: int) -> NDArray[Any]:
    """One slot of a roster with an item for each copy, even if they all share one."""
    return slot if len(slot) == copies else np.full(copies, slot[0])


class _UnpackedOnUse(Generic[Array]):
    """A field as an array. It stays packed until then, since tables can read it as it came."""

    def __init__(self, field: str) -> None:
        self._field = field

    def __get__(self, owner: object, kind: type) -> Array:
        if owner is None:  # As help() asks.
            return self  # type: ignore[return-value]
        if isinstance(numbers := getattr(owner, self._field), PackedRows):
            setattr(owner, self._field, numbers := numbers.unpacked())
        return numbers  # type: ignore[no-any-return]

    def __set__(self, owner: object, array: Array) -> None:
        setattr(owner, self._field, array)


@dataclass(slots=True)
class Roster:
    """Who is in sight, as [slot, copy]: oneself in slot 0, then the others by distance and id.

    Copies that see fewer agents end in slots that hold NOBODY. A fixed neighbourhood has a single
    column, which all copies share.
    """

    agents: Ids
    distances: Distances

    def __len__(self) -> int:
        return len(self.agents)

    def within(self, distance: int) -> "Roster":
        """The part of this roster that is no farther than `distance`."""
        near = (self.distances <= distance) & (self.agents != NOBODY)
        slots = np.count_nonzero(near.any(axis=1))
        near = near[:slots]
        return Roster(np.where(near, self.agents[:slots], NOBODY), self.distances[:slots] * near)

    def select(self, copies: NDArray[np.intp]) -> "Roster":
        if self.agents.shape[1] == 1:
            return self
        return Roster(self.agents.take(copies, axis=1), self.distances.take(copies, axis=1))


@dataclass(slots=True)
class View:
    """What an agent sees before it acts."""

    roster: Roster
    state_rows: AnyStates | PackedRows
    states = _UnpackedOnUse[AnyStates]("state_rows")
    """[slot, variable, copy]. Zero in empty slots."""
    allowed: Allowed | None = None
    """[action, copy]: the actions that may be taken. None allows all."""
    deciding: Flags | None = None
    """Where the agent chooses on this tick; its other actions are ignored. None is everywhere."""

    @property
    def copies(self) -> int:
        copies: int = self.state_rows.shape[2]
        return copies

    def select(self, copies: NDArray[np.intp]) -> "View":
        """The view of some of the copies."""
        return View(
            self.roster.select(copies),
            self.states.take(copies, axis=2),
            None if self.allowed is None else self.allowed.take(copies, axis=1),
            None if self.deciding is None else self.deciding[copies],
        )


@dataclass(slots=True)
class Joint:
    """The actions of the agents that were in sight when they chose them."""

    roster: Roster
    action_rows: NDArray[Any] | PackedRows
    actions = _UnpackedOnUse[NDArray[Any]]("action_rows")
    """[slot, copy], or [slot, number, copy] in a world with real actions. Zero in empty slots."""

    def own(self) -> "Joint":
        return Joint(Roster(self.roster.agents[:1], self.roster.distances[:1]), self.actions[:1])

    def select(self, copies: NDArray[np.intp]) -> "Joint":
        return Joint(self.roster.select(copies), self.actions.take(copies, axis=-1))


@dataclass(slots=True)
class Outcome:
    """What followed an action."""

    joint: Joint
    reward_row: Floats | PackedMeans
    reward = _UnpackedOnUse[Floats]("reward_row")
    """Zero during evaluation, when no rewards are sent."""
    discount: Floats | float
    """The weight of what comes next: zero where the world has terminated, else its discount."""
    view: View
    truncated: Flags | None = None
    """Where the world has just cut this agent's episode short, with its last action complete.

    The agent decides no more there, but should look ahead from `view` as if it would.
    """


@dataclass(slots=True)
class Letter:
    """Mail from another agent."""

    sender: int
    data: NDArray[Any]
    """[number, copy]. Zero in the copies where it did not arrive."""
    arrived: Flags
    late: int
    """How many ticks ago it was sent."""
