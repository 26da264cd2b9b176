"""Hand-written rules for the built-in worlds. They see only what a learner would."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nearsight.errors import BadInput
from nearsight.learner import Episode, Learner
from nearsight.settings.experiment import Experiment
from nearsight.settings.validation import Section, suggest
from nearsight.specs import Brief
from nearsight.view import NOBODY, View


def reboot_when_sick(view: View, brief: Brief) -> ArrayLike:
    """Reboot a dead machine, and a faulty one unless it is in the middle of a job."""
    status, load = view.states[0]
    faulty, dead, loaded = status == 1, status == 2, load == 1
    reboot: ArrayLike = dead | (faulty & ~loaded)
    return reboot


def copy_farthest_ahead(view: View, brief: Brief) -> ArrayLike:
    """Name the bit of the agent that is farthest on round the ring."""
    agents, distances = view.roster.agents, view.roster.distances.astype(int)
    # Where the ring closes, the agent ahead has the lower id of the two at its distance.
    rank = 2 * distances + (agents == brief.id + distances)
    return np.take_along_axis(view.states[:, 0], rank.argmax(0, keepdims=True), axis=0).ravel()


def keep_a_gap(view: View, brief: Brief) -> ArrayLike:
    """Stay in lane at the wanted speed, and brake for a car that could be reached."""
    hold, faster, slower = range(3)
    lane, ahead, speed = view.states.astype(int).swapaxes(0, 1)
    in_lane = (view.roster.agents != NOBODY) & (lane == lane[0]) & (ahead > 0)
    safe_speed = np.where(in_lane, ahead + np.maximum(speed - 2, 0) - 1, 4).min(axis=0)
    target = np.minimum(safe_speed, 4 - brief.id % 3)
    return np.select([speed[0] < target, speed[0] > target], [faster, slower], hold)


class HandWritten(NamedTuple):
    choose: Callable[[View, Brief], ArrayLike]
    variables: int
    actions: int
    """How many of each it is written for."""


RULES = {
    "reboot-when-sick": HandWritten(reboot_when_sick, variables=2, actions=2),
    "copy-farthest-ahead": HandWritten(copy_farthest_ahead, variables=1, actions=2),
    "keep-a-gap": HandWritten(keep_a_gap, variables=3, actions=5),
}


class Rule(Learner):
    class Settings(Section):
        rule: str = ""

    settings: Settings
    handles_real_values = False
    defaults: ClassVar[dict[str, Any]] = {"training.steps": 0}

    async def play(self, episode: Episode) -> None:
        choose = RULES[self.settings.rule].choose
        while not episode.over:
            await episode.act(choose(episode.view, self.brief), chances=1)

    def check(self, experiment: Experiment, in_sight: int | None) -> None:
        name, brief = self.settings.rule, self.brief
        if name not in RULES:
            raise BadInput(
                f"learner.rule: there is no hand-written rule {name or 'for this world'}. "
                f"{suggest(name, RULES)}"
            )
        _, variables, actions = RULES[name]
        if (variables, actions) != (len(brief.variables), len(brief.actions)):
            raise BadInput(
                f"learner.rule: {name} needs {variables} variables and {actions} actions."
            )
