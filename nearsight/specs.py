"""The public description of a run: all that an agent is told besides its views."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field, StrictBool, StrictFloat, StrictInt, StrictStr

from nearsight.limits import MAX_ACTIONS, MAX_AGENTS, MAX_TICKS, MAX_VALUES

EVERYONE = 65_535
"""The distance at which all agents are in sight, linked or not."""

Distance = Annotated[StrictInt, Field(ge=0, le=EVERYONE)]


def distance_name(distance: int) -> int | str:
    return "all" if distance == EVERYONE else distance


@dataclass(frozen=True)
class Variable:
    """A state variable that each agent has, with values from 0 to size - 1."""

    name: StrictStr
    size: Annotated[StrictInt, Field(ge=1, le=MAX_VALUES)]
    labels: tuple[StrictStr, ...] = ()
    wraps: StrictBool = False
    """Whether distances along it go round, as on a loop."""
    relative: StrictBool = False
    """Whether views hold (the other's value - one's own) modulo size, not the value itself."""

    def __post_init__(self) -> None:
        vars(self).update(wraps=bool(self.wraps), relative=bool(self.relative))

    @classmethod
    def of(cls, name: str, *labels: str) -> "Variable":
        """A variable with named values."""
        return cls(name, len(labels), labels)


def state_dtype(variables: tuple[Variable, ...]) -> np.dtype[Any]:
    return np.min_scalar_type(max(variable.size for variable in variables) - 1)


@dataclass(frozen=True)
class Sight:
    """How far an agent sees states, actions and rewards."""

    states: Distance
    actions: Distance
    rewards: Distance


@dataclass(frozen=True)
class Brief:
    """What an agent learns on joining. It holds nothing of the world's settings, graph or seed."""

    name: StrictStr
    id: Annotated[StrictInt, Field(ge=0, lt=MAX_AGENTS)]
    variables: Annotated[tuple[Variable, ...], Field(min_length=1)]
    actions: Annotated[tuple[StrictStr, ...], Field(min_length=1, max_length=MAX_ACTIONS)]
    most_actions: Annotated[StrictInt, Field(ge=1, le=MAX_ACTIONS)]
    """No agent has more actions than this."""
    discount: Annotated[StrictFloat, Field(ge=0, le=1)]
    reward_range: tuple[StrictFloat, StrictFloat]
    moving: StrictBool
    """Whether who is in sight can change from tick to tick."""
    memory_limit: Annotated[StrictInt, Field(ge=0)]
    """Bytes that this agent's tables may take."""
    learner: StrictStr
    settings: dict[str, Any]
    seed: Annotated[StrictInt, Field(ge=0)]
    record: StrictBool = False
    """Whether to keep a log of training episodes with the saved state."""
    mail_delay: Annotated[StrictInt, Field(ge=0, le=MAX_TICKS)] = 0
    """No letter is later than this many ticks."""

    @property
    def relative(self) -> bool:
        """Whether neighbours are told apart by where they are, not by who they are."""
        return any(variable.relative for variable in self.variables)
