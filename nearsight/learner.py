"""The contract that every learner keeps."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearsight.description import Brief, Sight
from nearsight.sections import Section
from nearsight.settings import Experiment
from nearsight.view import Actions, Letter, Outcome, View

Arrays = dict[str, NDArray[Any]]


class Episode(Protocol):
    """One agent's side of a batch of episodes that run in step."""

    view: View
    """The latest view."""
    over: bool
    learning: bool
    """False during evaluation: then do not explore, and change nothing that `save` returns."""
    progress: float
    """The share of training that came before this episode, from 0 to 1."""
    sight: Sight
    rng: np.random.Generator
    """The only source of randomness that keeps a run repeatable."""

    async def act(self, actions: ArrayLike, chances: ArrayLike | None = None) -> Outcome:
        """Take one action in each copy, and wait for what follows.

        `chances` says how likely each was to be chosen. Only `training.record` needs that, and not
        for actions that come straight from `explore`.
        """

    async def talk(self, letters: ArrayLike | Mapping[int, ArrayLike]) -> list[Letter]:
        """One round of mail: send an array to all in reach, or one to each id in a mapping.

        Arrays are [copy] or [number, copy]. Return what arrives, oldest first. All agents must
        talk equally often between two actions, with {} if they have nothing to say. They can also
        talk once the episode is over, but only while learning.
        """

    def explore(self, actions: Actions, chance: float) -> Actions:
        """Swap each action for a random allowed one with this chance, or if it is forbidden."""


@dataclass(frozen=True)
class Measures:
    """What a learner reports about itself whenever it is saved."""

    memory: int = 0
    """Bytes in its tables."""
    value_change: float | None = None
    """The most that any state's value has moved since the view last widened."""


class Learner(ABC):
    """One agent's way of acting and learning.

    Two calls of `play` can be under way at once, on different batches of copies, and take turns
    at each `await`. So keep what belongs to an episode in local variables, not on `self`.
    """

    Settings: ClassVar[type[Section]] = Section
    """The keys that the experiment's [learner] table takes."""
    defaults: ClassVar[dict[str, Any]] = {}
    """Other settings that suit this learner, by dotted key."""
    measures_value_change: ClassVar[bool] = False
    handles_macro_actions = True
    """False for a learner that takes every action to last one tick."""
    learns_offline: ClassVar[bool] = False
    """Whether it learns in `training.offline_rounds`: episodes that are over as they begin."""
    exhausted = False
    """Set this to end training or offline rounds early, keeping what has been learned."""

    def __init__(self, brief: Brief, settings: Any) -> None:
        self.brief = brief
        self.settings = settings

    @abstractmethod
    async def play(self, episode: Episode) -> None:
        """Await `episode.act` until `episode.over`."""

    def save(self) -> Arrays:
        """Everything that has been learned."""
        return {}

    def restore(self, saved: Arrays) -> None:  # noqa: B027 - some learners keep nothing
        """Take back what `save` returned. Called on a new instance."""

    def measure(self) -> Measures:
        return Measures(memory=sum(array.nbytes for array in self.save().values()))

    @classmethod
    def defaults_given(cls, own: Mapping[str, Any]) -> dict[str, Any]:
        """`defaults`, where they depend on what the user put in the [learner] table."""
        return cls.defaults

    @classmethod
    def read_files(cls, settings: Any, briefs: Sequence[Brief]) -> list[Arrays]:
        """Turn the files that the settings name into each agent's state at the start.

        The launcher calls this if there are any. Agents may be on other hosts, so they are sent
        no paths: each gets its own part, and only that, through `restore`.
        """
        raise NotImplementedError(f"{cls.__name__} takes a file, and must define read_files")

    def check(self, experiment: Experiment, in_sight: int | None) -> None:  # noqa: B027
        """Raise BadInput if this learner cannot run the experiment.

        The launcher calls this on a throwaway instance before any agent starts. `in_sight` counts
        the agents in the largest fixed view, and is None where neighbourhoods move.
        """
