"""The contract that every learner keeps."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, SupportsFloat, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearsight.errors import BadInput
from nearsight.settings.experiment import Experiment
from nearsight.settings.validation import Section
from nearsight.specs import Brief, Sight
from nearsight.view import Letter, Outcome, Roster, View

Arrays = dict[str, NDArray[Any]]

OUT_OF_MEMORY = (
    "it filled its share of memory. Raise cluster.memory_mb, lower view.distance, or use "
    'learner.table = "auto", which keeps values small'
)
"""A reason for `Learner.exhausted`."""


class Episode(Protocol):
    """One agent's side of a batch of episodes that run in step."""

    view: View
    """The latest view."""
    over: bool
    learning: bool
    """False during evaluation: then do not explore, and change nothing that `save` returns."""
    progress: float
    """The share of training that came before this episode, from 0 to 1."""
    restart: int
    """Under `training.restarts`, how many times training has already begun afresh."""
    sight: Sight
    actors: Roster
    """Whose actions the first outcome will hold."""
    shown: NDArray[np.bool_] | None
    """[slot, variable]: what a fixed roster's views hold, if not all. The rest reads as zero."""
    rng: np.random.Generator
    """The only source of randomness that keeps a run repeatable."""

    async def act(self, actions: ArrayLike, chances: ArrayLike | None = None) -> Outcome:
        """Take one action in each copy, and wait for what follows.

        Actions are [copy], or [number, copy] for an agent with `brief.real_actions`.
        `chances` says how likely each was to be chosen. Only `training.record` needs that, and not
        for actions that come straight from `explore`.
        """

    async def talk(
        self, letters: ArrayLike | Mapping[int, ArrayLike], label: str | None = None
    ) -> list[Letter]:
        """One round of mail: send an array to all in reach, or one to each id in a mapping.

        Arrays are [copy] or [number, copy]. Return what arrives, oldest first. All agents must
        talk equally often between two actions, with {} if they have nothing to say. They can also
        talk once the episode is over, but only while learning. `label` names these letters in
        the trace, and is not delivered.
        """

    def explore(self, actions: NDArray[Any], chance: float) -> NDArray[Any]:
        """Swap actions for random allowed ones: with this probability, and if forbidden."""

    def log(self, name: str, value: SupportsFloat) -> None:
        """Note a figure, such as a loss, for the report. Only those from training are kept."""


@dataclass(frozen=True)
class Measures:
    """What a learner reports about itself whenever it is saved."""

    memory: int = 0
    """Bytes in its tables."""
    value_change: float | None = None
    """The most that any state's value has moved since the view last widened."""
    value_function: str | None = None
    """The form that its values take, for a learner whose agents each choose one."""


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
    """Whether `measure` gives the `value_change` that the paper's stopping rule needs."""
    handles_macro_actions = True
    """False for a learner that takes every action to last one tick."""
    handles_real_values = True
    """False for a learner that needs all states and actions to be whole numbers."""
    exhausted: bool | str = False
    """To end training early and keep what has been learned, set this to True or to the reason."""

    def __init__(self, brief: Brief, settings: Any) -> None:
        if brief.has_real_values and not self.handles_real_values:
            raise BadInput(
                f"This world has real-valued states or actions, and {brief.learner} needs whole "
                'numbers. Use learner.name = "ppo". For an outside environment, world.bins or '
                "world.observe can also make whole numbers of its states."
            )
        self.brief = brief
        self.settings = settings

    @abstractmethod
    async def play(self, episode: Episode) -> None:
        """Await `episode.act` until `episode.over`.

        Under `training.offline_rounds`, episodes are over as they begin, and can only be used to
        talk and to learn from what the agent already holds.
        """

    def save(self) -> Arrays:
        """Everything that has been learned."""
        return {}

    def restore(self, saved: Arrays) -> None:  # noqa: B027 - some learners keep nothing
        """Take back what `save` returned. Called on a new instance."""

    def measure(self) -> Measures:
        return Measures(memory=sum(array.nbytes for array in self.save().values()))

    def check(self, experiment: Experiment, in_sight: int | None) -> None:  # noqa: B027
        """Raise BadInput if this learner cannot run the experiment.

        The launcher calls this on a throwaway instance before any agent starts. `in_sight` counts
        the agents in the largest fixed view, and is None where neighbourhoods move.
        """


# A learner opts in to each of these by defining its method.


@runtime_checkable
class ReadsFiles(Protocol):
    """For a learner with an `InputFile` among its settings."""

    @classmethod
    def read_files(cls, settings: Any, briefs: Sequence[Brief]) -> list[Arrays]:
        """Turn the files that the settings name into each agent's state at the start.

        Agents may be on other hosts, so they are sent no paths. Each gets its own part of the
        result, and only that, through `restore`.
        """


@runtime_checkable
class AdaptsDefaults(Protocol):
    """For a learner whose `defaults` depend on what the user put in the [learner] table."""

    @classmethod
    def defaults_given(cls, own: Mapping[str, Any]) -> dict[str, Any]: ...


def macro_actions_refused(learner: str) -> BadInput:
    return BadInput(
        f"This world has macro-actions, which last several ticks, and {learner} takes every "
        "action to last one. Use a learner that handles them, such as independent."
    )
