"""Distributed Value Functions (Schneider, Wong, Moore and Riedmiller, 1999)."""

from collections import deque
from typing import Any, ClassVar, NamedTuple

import numpy as np

from agent.learners.tabular import Tabular
from nearsight.learner import Episode
from nearsight.view import Letter, Outcome, View


class Transition(NamedTuple):
    view: View
    state: Any
    outcome: Outcome
    next_state: Any
    letters: list[Letter]
    """The neighbours' values of their own next states."""


class DistributedValues(Tabular):
    """Q-learning whose target looks ahead to the mean of its own and its neighbours' values."""

    joint_actions = False
    handles_macro_actions = False
    defaults: ClassVar[dict[str, Any]] = {"view.reward": "own"}

    async def play(self, episode: Episode) -> None:
        q = self.q_function(episode)
        exploration = self.settings.exploration(episode)
        state = q.rows(episode.view, episode.learning)
        awaiting_mail: deque[Transition] = deque()
        while not episode.over:
            view, before = episode.view, state
            outcome = await episode.act(episode.explore(q.best_action(state), exploration))
            state = q.rows(outcome.view, episode.learning)
            if not episode.learning:
                continue
            awaiting_mail.append(Transition(view, before, outcome, state, []))
            value = q.best_value(state)
            if not isinstance(outcome.discount, float):
                value *= outcome.discount > 0  # An agent that has terminated earns no more.
            for letter in await episode.talk(value, "value"):
                awaiting_mail[-1 - letter.late].letters.append(letter)
            while len(awaiting_mail) > (0 if episode.over else self.brief.mail_delay):
                then = awaiting_mail.popleft()
                total = q.best_value(then.next_state)
                count = np.ones_like(total)
                for letter in then.letters:  # A value that was lost drops out of the mean.
                    total += letter.data[0]
                    count += letter.arrived
                target = then.outcome.reward + then.outcome.discount * total / count
                q.update(then.state, then.view, then.outcome.joint, target)
