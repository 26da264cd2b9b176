"""The baseline that acts at random."""

from typing import Any, ClassVar

import numpy as np

from nearsight.learner import Episode, Learner


class RandomActions(Learner):
    defaults: ClassVar[dict[str, Any]] = {"training.steps": 0}

    async def play(self, episode: Episode) -> None:
        numbers = [len(self.brief.real_actions)] if self.brief.real_actions else []
        any_actions = np.zeros((*numbers, episode.view.copies), np.uint8)
        while not episode.over:
            await episode.act(episode.explore(any_actions, chance=1))
