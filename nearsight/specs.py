"""The public description of a run: all that an agent is told besides its views."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, StrictBool, StrictFloat, StrictInt, StrictStr

from nearsight.limits import MAX_ACTIONS, MAX_AGENTS, MAX_STEPS, MAX_TICKS, MAX_VALUES

EVERYONE = 65_535
"""The distance at which all agents are in sight, linked or not."""

LARGEST_REAL = float(np.finfo(np.float32).max)
REAL_BITS = 32

AgentIds = tuple[Annotated[StrictInt, Field(ge=0, lt=MAX_AGENTS)], ...]
Distance = Annotated[StrictInt, Field(ge=0, le=EVERYONE)]


def distance_name(distance: int) -> int | str:
    return "all" if distance == EVERYONE else distance


@dataclass(frozen=True)
class Variable:
    """A part of each agent's state: a whole number from 0 to size - 1, or a real number."""

    name: StrictStr
    size: Annotated[StrictInt, Field(ge=0, le=MAX_VALUES)]
    """Zero for a real number."""
    labels: tuple[StrictStr, ...] = ()
    wraps: StrictBool = False
    """Whether distances along it go round, as on a loop."""
    relative: StrictBool = False
    """Whether views hold (the other's value - one's own), modulo the size if it is whole."""
    bounds: tuple[StrictFloat, StrictFloat] | None = None
    """The lowest and highest value of a real number. None for a whole one."""

    def __post_init__(self) -> None:
        vars(self).update(wraps=bool(self.wraps), relative=bool(self.relative))

    @classmethod
    def of(cls, name: str, *labels: str) -> "Variable":
        """A variable with named values."""
        return cls(name, len(labels), labels)

    @classmethod
    def real(
        cls, name: str, low: float = -math.inf, high: float = math.inf, relative: bool = False
    ) -> "Variable":
        """A real number in single precision. It can be a state variable, or part of an action."""
        low, high = np.clip([low, high], -LARGEST_REAL, LARGEST_REAL).astype(np.float32).tolist()
        return cls(name, 0, relative=relative, bounds=(low, high))

    @property
    def is_real(self) -> bool:
        return self.bounds is not None

    @property
    def span(self) -> tuple[float, float]:
        return self.bounds or (0, self.size - 1)

    @property
    def bounded(self) -> bool:
        return max(map(abs, self.span)) < LARGEST_REAL

    @property
    def bits(self) -> float:
        return REAL_BITS if self.is_real else math.log2(self.size)

    def sample(self, count: int, rng: np.random.Generator) -> NDArray[Any]:
        """Uniform real values, or normal ones if there is a side without a bound."""
        low, high = self.span
        if self.bounded:
            return rng.uniform(low, high, count)
        return rng.normal(min(max(0, low), high), size=count).clip(low, high)

    def text(self, value: float) -> str:
        if self.is_real:
            return f"{value:.4g}"
        return self.labels[int(value)] if self.labels else str(int(value))


OwnActions = tuple[str, ...] | tuple[Variable, ...]
"""The names of an agent's actions, or the real numbers that make up its action."""


def state_dtype(variables: Sequence[Variable]) -> np.dtype[Any]:
    """With any real variable, the whole ones are held as floats too."""
    if any(variable.is_real for variable in variables):
        return np.dtype(np.float32)
    return np.min_scalar_type(max(variable.size for variable in variables) - 1)


def action_variables(own: OwnActions) -> tuple[Variable, ...]:
    """One agent's action as variables: its real parts, or a single choice among names."""
    reals = tuple(each for each in own if isinstance(each, Variable))
    return reals or (Variable.of("action", *map(str, own)),)


def action_rows(most_actions: int, action_width: int) -> tuple[Variable, ...]:
    """The rows in which any agent's action travels."""
    return (Variable.real("action"),) * action_width or (Variable("action", most_actions),)


@dataclass(frozen=True)
class Sight:
    """How far an agent sees states, actions and rewards."""

    states: Distance
    actions: Distance
    rewards: Distance


@dataclass(frozen=True)
class Brief:
    """What an agent learns on joining. It holds nothing of the world's settings or the seed."""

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
    training_steps: Annotated[StrictInt, Field(ge=0)] = MAX_STEPS
    """How many steps training will take, at each distance of a search."""
    neighbours: AgentIds | None = None
    """The others in sight, in the order of their slots. None if that can change during the run."""
    recipients: AgentIds | None = None
    """Those whom mail can reach. None if that can change during the run."""
    own_variables: tuple[StrictStr, ...] | None = None
    """The names of the variables that this agent has. None is all."""
    real_actions: Annotated[tuple[Variable, ...], Field(max_length=MAX_ACTIONS)] = ()
    """The numbers that make up this agent's action, if it is real. `actions` has their names."""
    action_width: Annotated[StrictInt, Field(ge=0, le=MAX_ACTIONS)] = 0
    """The most real numbers in any agent's action. Zero if all actions are choices."""

    @property
    def has_real_values(self) -> bool:
        return bool(self.action_width) or any(variable.is_real for variable in self.variables)

    @property
    def relative(self) -> bool:
        """Whether neighbours are told apart by where they are, not by who they are."""
        return any(variable.relative for variable in self.variables)
