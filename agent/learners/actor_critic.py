"""Scalable Actor-Critic (Qu, Wierman and Li, 2020)."""

import math
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from agent.tables.fingerprints import entry_keys
from agent.tables.key_index import ABSENT, BYTES_PER_KEY, KeyIndex
from nearsight.description import Brief
from nearsight.errors import BadInput
from nearsight.kernels import Floats, Indices, kernel, writes
from nearsight.learner import Arrays, Episode, Learner
from nearsight.sections import Section
from nearsight.settings import Experiment
from nearsight.view import Outcome, View

MOST_POLICY_ENTRIES = 2**22


class ActorCritic(Learner):
    """A critic over the visible states and actions, and a softmax policy over the own state."""

    class Settings(Section):
        critic_step: Annotated[float, Field(gt=0, le=1)] = 0.5
        actor_step: Annotated[float, Field(gt=0)] = 1.0

    settings: Settings
    handles_macro_actions = False
    defaults: ClassVar[dict[str, Any]] = {"view.reward": "own", "training.steps": 1_200_000}

    def __init__(self, brief: Brief, settings: Settings) -> None:
        super().__init__(brief, settings)
        self._sizes = [variable.size for variable in brief.variables]
        if math.prod(self._sizes) * len(brief.actions) > MOST_POLICY_ENTRIES:
            raise BadInput("actor-critic's policy needs fewer states. Try pairwise.")
        self._preferences = np.zeros((len(brief.actions), math.prod(self._sizes)))
        capacity = min(brief.memory_limit // (BYTES_PER_KEY + 4), 2**30)
        self._index = KeyIndex(capacity)
        self._critic = np.zeros(capacity + 1, np.float32)

    async def play(self, episode: Episode) -> None:
        history: list[tuple[View, NDArray[np.float64], Outcome]] = []
        while not episode.over:
            view, policy = episode.view, self._policy(episode.view)
            below = policy.cumsum(axis=0)
            actions = (below <= episode.rng.random(view.copies) * below[-1]).sum(axis=0)
            outcome = await episode.act(actions, policy[actions, np.arange(view.copies)])
            if episode.learning:
                history.append((view, policy, outcome))
        if not history:
            return
        # The critic goes first. Its entries are mostly new, and would otherwise all read zero.
        values = self._criticise(episode, history)
        letters = await episode.talk(values)
        advice = values + sum(letter.data for letter in letters)
        self._improve(history, advice * self.brief.discount ** np.arange(len(history))[:, None])

    def _own_state(self, view: View) -> NDArray[np.intp]:
        return np.asarray(np.ravel_multi_index(tuple(view.states[0]), self._sizes))

    def _policy(self, view: View) -> NDArray[np.float64]:
        preferences = self._preferences.take(self._own_state(view), axis=1)
        if view.allowed is not None:
            preferences = np.where(view.allowed, preferences, -1e30)
        odds: NDArray[np.float64] = np.exp(preferences - preferences.max(axis=0))
        odds /= odds.sum(axis=0)
        return odds

    def _criticise(
        self, episode: Episode, history: list[tuple[View, NDArray[np.float64], Outcome]]
    ) -> NDArray[np.float32]:
        """TD(0) along the episode. Return the value of each step taken, as [tick, copy]."""
        entries = []
        for view, _, outcome in history:
            keys = entry_keys(view, outcome.joint, episode.sight, self.brief.relative)
            entries.append(self._index.add(keys if view.deciding is None else keys * view.deciding))
        self.exhausted = self._index.full
        # No action follows a time limit, so the last step stands in for its own successor.
        for now, ahead, (_, _, outcome) in zip(
            entries, entries[1:] + entries[-1:], history, strict=True
        ):
            target = outcome.reward + outcome.discount * self._critic[ahead]
            _nudge(self._critic, now, target, self.settings.critic_step)
        return self._critic[np.stack(entries)]

    def _improve(
        self, history: list[tuple[View, NDArray[np.float64], Outcome]], advice: NDArray[np.float64]
    ) -> None:
        """θ += η × the mean over copies of Σ_t γ^t Σ_j Q_j(t) ∇log π(a_t | s_t)"""
        actions, states = self._preferences.shape
        for (view, policy, outcome), weight in zip(history, advice, strict=True):
            score = (np.arange(actions)[:, None] == outcome.joint.actions[0]) - policy
            score *= weight if view.deciding is None else weight * view.deciding
            cells = np.arange(actions)[:, None] * states + self._own_state(view)
            step = self.settings.actor_step / view.copies
            np.add.at(self._preferences.ravel(), cells.ravel(), step * score.ravel())

    def save(self) -> Arrays:
        critic = self._critic[1 : self._index.count]
        return {"preferences": self._preferences, "keys": self._index.keys, "critic": critic}

    def restore(self, saved: Arrays) -> None:
        self._preferences = saved["preferences"]
        self._critic[self._index.add(saved["keys"])] = saved["critic"]

    def check(self, experiment: Experiment, in_sight: int | None) -> None:
        if experiment.view.distance == "auto":
            raise BadInput("actor-critic cannot widen its critic. Give view.distance a number.")


@kernel
def _nudge(
    critic: Annotated[NDArray[np.float32], writes(np.float32, 1)],
    entries: Indices,
    targets: Floats,
    step: float,
) -> None:
    for copy, entry in enumerate(entries):
        if entry != ABSENT:
            critic[entry] += step * (targets[copy] - critic[entry])
