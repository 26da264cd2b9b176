"""The contract that every world keeps."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Protocol, runtime_checkable

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from nearsight.kernels import reads
from nearsight.settings.validation import Section
from nearsight.specs import OwnActions, Variable
from nearsight.view import AnyStates
from nearsight.workers import Workers


@dataclass(frozen=True)
class Layout:
    """The parts of a world that never change."""

    agents: Sequence[str]
    variables: tuple[Variable, ...]
    actions: Sequence[OwnActions]
    """For each agent: the names of its actions, or a `Variable.real` for each number in one."""
    discount: float
    reward_range: tuple[float, float]
    graph: "nx.Graph[int] | None" = None
    """Who is next to whom, by agent index. Without it, distance is a norm over state variables."""
    horizon: int | None = None
    """The number of ticks after which every episode terminates, if there is one."""
    macro_actions: bool = False
    """Whether agents skip ticks between decisions. Learners that cannot do so are refused."""
    own_variables: Sequence[Collection[str]] | None = None
    """The names of the variables that each agent has, if agents differ. The others read as 0."""

    @functools.cached_property
    def action_names(self) -> list[tuple[str, ...]]:
        return [tuple(getattr(each, "name", each) for each in own) for own in self.actions]

    @functools.cached_property
    def real_actions(self) -> list[tuple[Variable, ...]]:
        """Empty for an agent that chooses among names."""
        return [tuple(each for each in own if isinstance(each, Variable)) for own in self.actions]

    @functools.cached_property
    def action_width(self) -> int:
        return max(map(len, self.real_actions))

    @functools.cached_property
    def has_variable(self) -> NDArray[np.bool_]:
        """[agent, variable]"""
        names = [variable.name for variable in self.variables]
        owned = self.own_variables or [names] * len(self.agents)
        return np.array([np.isin(names, list(own)) for own in owned])

    @functools.cached_property
    def most_actions(self) -> int:
        return max(map(len, self.actions))

    def ticks_until(self, tail: float) -> int:
        """How long until the horizon, or until the discount has fallen to `tail`."""
        if self.discount in (0, 1):
            return self.horizon or 1
        ticks = math.ceil(math.log(tail) / math.log(self.discount))
        return min(ticks, self.horizon or ticks)


@dataclass(frozen=True, slots=True)
class State:
    """All copies of a world at one tick."""

    variables: AnyStates
    """[agent, variable, copy]: what agents in sight can see."""
    hidden: Any = None
    """Whatever else the world needs. It never leaves the server."""
    allowed: NDArray[np.bool_] | None = None
    """[agent, action, copy]: the actions that may be taken. None allows all."""
    deciding: NDArray[np.bool_] | None = None
    """[agent, copy]: who chooses an action on this tick. None is everyone."""
    terminated: NDArray[np.bool_] | None = None
    """[agent, copy]: whose episode is over. From then on they earn nothing and choose nothing."""
    truncated: NDArray[np.bool_] | None = None
    """[agent, copy]: the same, but cut short, so learners still count what would have followed."""
    events: Mapping[str, float] = field(default_factory=dict)
    """How often things worth reporting happened on the way to this state, over all copies."""
    results: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """Figures for each copy's episode so far. The summary has the mean of their last values."""


Rewards = Annotated[NDArray[Any], reads(np.float32, 2), reads(np.uint8, 2)]
"""[agent, copy]. Any number type will do, and uint8 is the fastest."""


@dataclass(frozen=True)
class LocalModel:
    """One agent's share of a world's exact dynamics. Its states are numbered from 0."""

    start: NDArray[np.float64]
    """The probability of starting in each state."""
    signals: Sequence[int]
    """For each state, all that other agents' dynamics take from it."""
    parents: Sequence[int]
    """The other agents whose signals matter to this one."""
    rule: Callable[[int, int, tuple[int, ...]], tuple[NDArray[np.float64], float]]
    """(state, action, parents' signals) -> (probability of each next state, expected reward)."""


class World(ABC):
    """Steps many independent copies of an environment at once.

    A world keeps nothing between calls and draws only from the `rng` that it is given. That is
    what lets runs repeat, and resume without saving the world.
    """

    Settings: ClassVar[type[Section]] = Section
    """The keys that the experiment's [world] table takes."""
    slow: ClassVar[bool] = False
    """Whether a step takes so long that its `defaults` should win over a learner's."""
    layout: Layout
    workers = Workers()
    """Threads among which a step may share its copies, if the result stays the same."""

    @abstractmethod
    def __init__(self, settings: Any) -> None:
        """Set `layout`, or raise BadInput."""

    @abstractmethod
    def reset(self, copies: int, rng: np.random.Generator) -> State:
        """Start `copies` episodes."""

    @abstractmethod
    def step(
        self, state: State, actions: NDArray[Any], rng: np.random.Generator
    ) -> tuple[State, Rewards]:
        """Apply actions, given as [agent, copy]. Return a new state and each local reward.

        If any agent's action is real, they are [agent, number, copy], and a choice is number 0.
        """

    def reset_to_evaluate(self, episodes: range, rng: np.random.Generator) -> State:
        """Start the episodes with these numbers in an evaluation, which may have fixed starts."""
        return self.reset(len(episodes), rng)

    def defaults(self, learner: str) -> dict[str, Any]:
        """Settings that suit this world, by dotted key. The user's own settings win."""
        return {}

    def use_workers(self, workers: Workers) -> None:
        self.workers = workers

    def model(self) -> Sequence[LocalModel] | None:
        """The exact dynamics, one part per agent, for worlds that `nearsight solve` can solve."""
        return None


@runtime_checkable
class Bounded(Protocol):
    """A world whose best value is unknown, since its agents cannot see all of its state."""

    def full_sight_bound(self) -> float:
        """The value for one controller that does see it all. No team can earn more."""
