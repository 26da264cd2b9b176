"""Keeps a log of what any learner does while it trains. The log is part of the saved state."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from agent.controllers.logs import Log
from agent.exploration import probabilities_of
from nearsight.learner import Arrays, Episode, Learner, Measures
from nearsight.view import Actions, Outcome, View

RECORDED = "recorded/"
LOG_IS_FULL = "its log filled its share of memory. Raise cluster.memory_mb"


def logged_tick(
    view: View, actions: ArrayLike, chances: ArrayLike, outcome: Outcome
) -> tuple[NDArray[Any], ...]:
    deciding = np.ones(view.copies, np.bool_) if view.deciding is None else view.deciding
    chosen = np.asarray(actions, np.uint8) * deciding
    return view.states[0].T, chosen, np.asarray(chances, np.float32) * deciding, outcome.reward


class Recording(Learner):
    def __init__(self, learner: Learner) -> None:
        super().__init__(learner.brief, learner.settings)
        self.recorded = learner
        self.handles_macro_actions = learner.handles_macro_actions
        self._logs: list[Log] = []

    async def play(self, episode: Episode) -> None:
        watched = _Watched(episode, len(self.brief.actions))
        await self.recorded.play(cast(Episode, watched) if episode.learning else episode)
        if watched.ticks:
            self._logs.append(Log.of_ticks(watched.ticks))
        full = self._size > self.brief.memory_limit
        self.exhausted = self.recorded.exhausted or (full and LOG_IS_FULL)

    @property
    def _size(self) -> int:
        return sum(array.nbytes for log in self._logs for array in log.arrays().values())

    def save(self) -> Arrays:
        log = Log.joined(self._logs).arrays(RECORDED) if self._logs else {}
        return self.recorded.save() | log

    def restore(self, saved: Arrays) -> None:
        log = Log.from_arrays(saved, RECORDED)
        self._logs = [log] if log else []
        self.recorded.restore({k: v for k, v in saved.items() if not k.startswith(RECORDED)})

    def measure(self) -> Measures:
        own = self.recorded.measure()
        return replace(own, memory=own.memory + self._size)


class _Watched:
    """An episode that notes each action and how likely it was."""

    def __init__(self, episode: Episode, action_count: int) -> None:
        self.ticks: list[tuple[NDArray[Any], ...]] = []
        self._episode, self._action_count = episode, action_count
        self._explored: tuple[Actions, ArrayLike] | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._episode, name)

    def explore(self, actions: Actions, chance: float) -> Actions:
        chosen, allowed = self._episode.explore(actions, chance), self._episode.view.allowed
        self._explored = (
            chosen.copy(),
            probabilities_of(chosen, actions, chance, self._action_count, allowed),
        )
        return chosen

    async def act(self, actions: ArrayLike, chances: ArrayLike | None = None) -> Outcome:
        explored, self._explored, view = self._explored, None, self._episode.view
        if chances is None:
            if explored is None or not np.array_equal(explored[0], actions):
                raise ValueError(
                    "training.record needs the probability of each action. Pass it to act(), or "
                    "act on what explore() returns."
                )
            chances = explored[1]
        outcome = await self._episode.act(actions)
        self.ticks.append(logged_tick(view, actions, chances, outcome))
        return outcome
