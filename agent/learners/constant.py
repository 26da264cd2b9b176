"""The baseline that always takes the same action."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from nearsight.errors import BadInput
from nearsight.learner import Episode, Learner
from nearsight.settings.experiment import Experiment
from nearsight.settings.validation import Section


class Constant(Learner):
    """Where that action is forbidden, it takes a random one that is allowed."""

    class Settings(Section):
        action: int = Field(0, ge=0, le=255)

    settings: Settings
    defaults: ClassVar[dict[str, Any]] = {"training.steps": 0, "view.distance": 0}

    async def play(self, episode: Episode) -> None:
        actions = np.full(episode.view.copies, self.settings.action, np.uint8)
        while not episode.over:
            await episode.act(episode.explore(actions, chance=0))

    def check(self, experiment: Experiment, in_sight: int | None) -> None:
        if self.brief.action_width:
            raise BadInput("constant needs a world whose actions are choices, not real numbers.")
        if self.settings.action >= (count := len(self.brief.actions)):
            raise BadInput(f"learner.action: this world has actions 0 to {count - 1}.")
