"""Distributed Value Functions (Schneider, Wong, Moore and Riedmiller, 1999)."""

from typing import Any, ClassVar

import numpy as np

from agent.learners.tabular import Tabular
from nearsight.learner import Episode
from nearsight.view import Outcome


class DistributedValues(Tabular):
    """Q-learning whose target looks ahead to the mean of its own and its neighbours' values."""

    joint_actions = False
    handles_macro_actions = False
    defaults: ClassVar[dict[str, Any]] = {"view.reward": "own"}

    async def play(self, episode: Episode) -> None:
        q = self.table(episode)
        exploration = self.settings.exploration(episode)
        views, states = [episode.view], [q.rows(episode.view, episode.learning)]
        outcomes: list[Outcome] = []
        while not episode.over:
            outcome = await episode.act(episode.explore(q.best_action(states[-1]), exploration))
            states.append(q.rows(outcome.view, episode.learning))
            if not episode.learning:
                del states[0]
                continue
            views.append(outcome.view)
            outcomes.append(outcome)
            letters = await episode.talk(q.best_value(states[-1]))
            # A late value goes with the step that it was about. A lost one drops out of the mean.
            for late in sorted({letter.late for letter in letters}) or [0]:
                heard = [letter for letter in letters if letter.late == late]
                total = q.best_value(states[-1 - late]) + sum(each.data[0] for each in heard)
                voices = np.ones_like(total) + sum(each.arrived for each in heard)
                then = outcomes[-1 - late]
                target = (then.reward + then.discount * total / voices).astype(np.float32)
                q.update(states[-2 - late], views[-2 - late], then.joint, target)
