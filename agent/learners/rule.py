"""Each world's hand-written rule. They learn nothing, and see what any learner would."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from nearsight.description import Brief
from nearsight.errors import BadInput
from nearsight.learner import Episode, Learner
from nearsight.settings import Experiment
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


# An agent is not told which world it is in, so a rule goes by what it reads and what it does.
RULES: dict[str, Callable[[View, Brief], ArrayLike]] = {
    "status, load: wait, reboot": reboot_when_sick,
    "bit: say 0, say 1": copy_farthest_ahead,
    "lane, position, speed: hold, faster, slower, left, right": keep_a_gap,
}


class Rule(Learner):
    defaults: ClassVar[dict[str, Any]] = {"training.steps": 0}

    @property
    def _situation(self) -> str:
        variables = (variable.name for variable in self.brief.variables)
        return f"{', '.join(variables)}: {', '.join(self.brief.actions)}"

    async def play(self, episode: Episode) -> None:
        rule = RULES[self._situation]
        while not episode.over:
            await episode.act(rule(episode.view, self.brief), chances=1)

    def check(self, experiment: Experiment, in_sight: int | None) -> None:
        if self._situation not in RULES:
            raise BadInput(f"There is no hand-written rule for {experiment.world['name']}.")
