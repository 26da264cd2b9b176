"""Runs a learner's `play` coroutine: requests wake it, and what it awaits becomes the reply."""

import types
from collections.abc import Generator, Mapping
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import ArrayLike, NDArray

from agent.actions import ActionChecker
from agent.exploration import explore_as
from agent.logged import Logged, check_name
from nearsight.errors import ProtocolError
from nearsight.kernels import Flags
from nearsight.learner import Learner, macro_actions_refused
from nearsight.protocol.letters import pack_letter, unpack_letter
from nearsight.protocol.messages import Act, Begin, Done, Inbox, Post, Reply, Tick
from nearsight.protocol.view_decoder import ViewDecoder
from nearsight.view import Letter, Outcome, View


@types.coroutine
def _reply_and_wait(reply: Reply) -> Generator[Reply, Any, Any]:
    return (yield reply)


class LiveEpisode:
    """The `Episode` that a learner is handed."""

    def __init__(self, learner: Learner, begin: Begin) -> None:
        self._learner = learner
        self._decoder = ViewDecoder(learner.brief, begin.copies)
        self._actions = ActionChecker(learner.brief, begin.copies)
        self._logged = Logged()
        self.view = self._decoder.view(begin.view, None)
        if begin.learning and not learner.handles_macro_actions:
            _force_a_move_in_waits(self.view)
        self.over = begin.over
        self.learning = begin.learning
        self.progress, self.restart = begin.progress, begin.restart
        self.sight = begin.sight
        self.actors = self._decoder.roster(begin.actors) if begin.actors else self.view.roster
        self.shown = self._decoder.shown(begin.shown, self.view.roster)
        self.rng = np.random.default_rng(begin.seed)
        self._has_decided: Flags | bool = False
        self._play = learner.play(self)

    async def act(self, actions: ArrayLike, chances: ArrayLike | None = None) -> Outcome:
        if self.over:
            raise RuntimeError("act() was called after the episode was over")
        packed = self._decoder.action_packer.pack(self._actions.rows(actions))
        request = await _reply_and_wait(Act(packed.tobytes()))
        if not isinstance(request, Tick):
            raise ProtocolError("an action must be followed by a tick")
        outcome = self._decoder.outcome(request, self.view)
        if self.learning and not self._learner.handles_macro_actions:
            _force_a_move_in_waits(outcome.view)
            self._refuse_pauses(self.view, outcome.view)
        self.view, self.over = outcome.view, request.over
        return outcome

    async def talk(
        self, letters: ArrayLike | Mapping[int, ArrayLike], label: str | None = None
    ) -> list[Letter]:
        if label is not None:
            check_name("talk() takes a label", label)
        addressed = letters.items() if isinstance(letters, Mapping) else [(None, letters)]
        post = Post([pack_letter(to, data, self.view.copies) for to, data in addressed], label)
        request = await _reply_and_wait(post)
        if not isinstance(request, Inbox):
            raise ProtocolError("a post must be followed by an inbox")
        return [unpack_letter(letter, self.view.copies) for letter in request.letters]

    def explore(self, actions: NDArray[Any], chance: float) -> NDArray[Any]:
        return explore_as(self._learner.brief, actions, chance, self.view.allowed, self.rng)

    def log(self, name: str, value: SupportsFloat) -> None:
        self._logged.add(name, value)

    def resume(self, request: Tick | Inbox | None) -> Reply:
        """Let the learner run until it next has to wait."""
        try:
            reply: Reply = self._play.send(request)
        except StopIteration:
            if not self.over:
                raise RuntimeError("play() returned before the episode was over") from None
            exhausted = self._learner.exhausted
            reason = exhausted[:1000] if isinstance(exhausted, str) else None
            return Done(bool(exhausted), reason, self._logged.means())
        return reply

    def _refuse_pauses(self, before: View, now: View) -> None:
        """Joining late or leaving early is fine. Deciding again after a pause is a macro-action."""
        if before.deciding is None:
            self._has_decided = True
            return
        paused = self._has_decided & ~before.deciding
        if (paused if now.deciding is None else paused & now.deciding).any():
            raise macro_actions_refused(self._learner.brief.learner)
        self._has_decided = self._has_decided | before.deciding


def _force_a_move_in_waits(view: View) -> None:
    """An agent that is allowed no action waits for a tick, and its action counts as the first.

    To a learner of one-tick actions, that is an ordinary decision with a single option.
    """
    if view.allowed is not None and view.deciding is not None:
        waiting = ~view.allowed.any(axis=0)
        view.allowed[0] |= waiting
        view.deciding |= waiting
