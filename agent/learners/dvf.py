"""Distributed Value Functions (Schneider, Wong, Moore and Riedmiller, 1999)."""

from collections import deque
from typing import Any, ClassVar, NamedTuple

import numpy as np

from agent.learners.tabular import Tabular
from nearsight.kernels import Indices
from nearsight.learner import Episode
from nearsight.view import Outcome, View


class Step(NamedTuple):
    view: View
    state: Indices
    outcome: Outcome
    next_state: Indices


class DistributedValues(Tabular):
    """Q-learning whose target looks ahead to the mean of its own and its neighbours' values."""

    joint_actions = False
    handles_macro_actions = False
    defaults: ClassVar[dict[str, Any]] = {"view.reward": "own"}

    async def play(self, episode: Episode) -> None:
        q = self.table(episode)
        exploration = self.settings.exploration(episode)
        state = q.rows(episode.view, episode.learning)
        recent: deque[Step] = deque(maxlen=self.brief.mail_delay + 1)
        while not episode.over:
            view, before = episode.view, state
            outcome = await episode.act(episode.explore(q.best_action(state), exploration))
            state = q.rows(outcome.view, episode.learning)
            if not episode.learning:
                continue
            recent.append(Step(view, before, outcome, state))
            letters = await episode.talk(q.best_value(state))
            # A late value goes with the step that it was about. A lost one drops out of the mean.
            for late in sorted({letter.late for letter in letters}) or [0]:
                then, heard = recent[-1 - late], [each for each in letters if each.late == late]
                total = q.best_value(then.next_state)
                voices = np.ones_like(total)
                for letter in heard:
                    total += letter.data[0]
                    voices += letter.arrived
                target = then.outcome.reward + then.outcome.discount * total / voices
                q.update(then.state, then.view, then.outcome.joint, target)
