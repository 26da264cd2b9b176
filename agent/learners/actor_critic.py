"""Scalable Actor-Critic (Qu, Wierman and Li, 2020)."""

import math
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from agent.indexing import state_indices
from agent.tables.fingerprints import entry_keys
from agent.tables.key_index import ABSENT, BYTES_PER_KEY, KeyIndex
from nearsight.draws import draw, fresh_key, sample_index
from nearsight.errors import BadInput
from nearsight.kernels import Floats, Indices, Key, kernel, reads, writes
from nearsight.learner import OUT_OF_MEMORY, Arrays, Episode, Learner
from nearsight.settings.experiment import Experiment
from nearsight.settings.validation import Section
from nearsight.specs import Brief
from nearsight.view import Actions, Allowed, Outcome, View

MOST_POLICY_ENTRIES = 2**22
MOST_CHANGE = 1.0
"""The most that a logit moves in an episode. Large gradients would fix the policy at once."""

LEAST_WEIGHT = 1e-30
"""So that some action is likely even where all the preferred ones are forbidden."""

Matrix = Annotated[NDArray[np.float32], reads(np.float32, 2)]


class Step(NamedTuple):
    view: View
    own_state: Indices
    policy: Matrix
    """[action, copy]"""
    outcome: Outcome


class ActorCritic(Learner):
    """A critic over the visible states and actions, and a softmax policy over the own state."""

    class Settings(Section):
        critic_step: Annotated[float, Field(gt=0, le=1)] = 0.5
        actor_step: Annotated[float, Field(gt=0)] = 0.01

    settings: Settings
    handles_macro_actions = False
    handles_real_values = False
    defaults: ClassVar[dict[str, Any]] = {
        "view.reward": "own",
        "training.steps": 1_200_000,
        "training.copies": 512,  # The policy moves only once for each batch of an episode.
        "training.batches": 2,
    }

    def __init__(self, brief: Brief, settings: Settings) -> None:
        super().__init__(brief, settings)
        states = math.prod(variable.size for variable in brief.variables)
        if states * len(brief.actions) > MOST_POLICY_ENTRIES:
            raise BadInput("actor-critic's policy needs fewer states. Try pairwise.")
        self._preferences = np.zeros((states, len(brief.actions)))
        capacity = min(brief.memory_limit // (BYTES_PER_KEY + 4), 2**30)
        self._index = KeyIndex(capacity)
        self._critic = np.zeros(capacity + 1, np.float32)

    async def play(self, episode: Episode) -> None:
        history: list[Step] = []
        everywhere = np.ones((len(self.brief.actions), episode.view.copies), np.bool_)
        weights = np.exp(self._preferences - self._preferences.max(axis=1, keepdims=True))
        weights = np.ascontiguousarray(weights.T.clip(min=LEAST_WEIGHT), np.float32)
        while not episode.over:
            view = episode.view
            own_state = state_indices(self.brief.variables, view.states[0])
            allowed = everywhere if view.allowed is None else view.allowed
            policy = _normalised(weights, own_state, allowed)
            outcome = await episode.act(*_sample(policy, fresh_key(episode.rng)))
            if episode.learning:
                history.append(Step(view, own_state, policy, outcome))
        if not history:
            return
        # The critic goes first. Its entries are mostly new, and would otherwise all read zero.
        values = self._update_critic(episode, history)
        letters = await episode.talk(values, "values")
        advice = values + sum(letter.data for letter in letters)
        change = np.zeros_like(self._preferences)
        for tick, (view, own_state, policy, outcome) in enumerate(history):
            worth = advice[tick] if view.deciding is None else advice[tick] * view.deciding
            step = self.settings.actor_step * self.brief.discount**tick
            _add_policy_gradient(change, own_state, policy, outcome.joint.actions[0], worth, step)
        self._preferences += change / max(np.abs(change).max() / MOST_CHANGE, 1)

    def _update_critic(self, episode: Episode, history: list[Step]) -> NDArray[np.float32]:
        """TD(0) along the episode. Return the value of each step taken, as [tick, copy]."""
        entries = []
        for view, _, _, outcome in history:
            keys = entry_keys(view, outcome.joint, episode.sight, self.brief.relative)
            entries.append(self._index.add(keys if view.deciding is None else keys * view.deciding))
        self.exhausted = self._index.full and OUT_OF_MEMORY
        # No action follows a time limit, so the last step stands in for its own successor.
        for now, ahead, step in zip(entries, entries[1:] + entries[-1:], history, strict=True):
            if step.outcome.truncated is not None:
                ahead = np.where(step.outcome.truncated, now, ahead)
            target = step.outcome.reward + step.outcome.discount * self._critic[ahead]
            _td_update(self._critic, now, target, self.settings.critic_step)
        return self._critic[np.stack(entries)]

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
def _td_update(
    critic: Annotated[NDArray[np.float32], writes(np.float32, 1)],
    entries: Indices,
    targets: Floats,
    step: float,
) -> None:
    for copy, entry in enumerate(entries):
        if entry != ABSENT:
            critic[entry] += step * (targets[copy] - critic[entry])


@kernel
def _normalised(weights: Matrix, states: Indices, allowed: Allowed) -> Matrix:
    """The softmax over the allowed actions, given each one's weight as [action, state]."""
    policy, totals = np.empty(allowed.shape, np.float32), np.zeros(len(states), np.float32)
    for action in range(len(policy)):
        own, by_state = policy[action], weights[action]
        for copy in range(len(states)):
            own[copy] = by_state[states[copy]]
        for copy in range(len(states)):
            own[copy] = own[copy] if allowed[action, copy] else np.float32(0)
            totals[copy] += own[copy]
    for own in policy:
        for copy in range(len(states)):
            own[copy] /= max(totals[copy], np.float32(LEAST_WEIGHT))
    return policy


@kernel
def _sample(policy: Matrix, key: Key) -> tuple[Actions, Floats]:
    copies = policy.shape[1]
    actions, probabilities = np.empty(copies, np.uint8), np.empty(copies, np.float32)
    for copy in range(copies):
        action = sample_index(policy[:, copy], draw(key, copy))
        actions[copy], probabilities[copy] = action, policy[action, copy]
    return actions, probabilities


@kernel
def _add_policy_gradient(
    preferences: Annotated[NDArray[np.float64], writes(np.float64, 2)],
    states: Indices,
    policy: Matrix,
    taken: Actions,
    worth: Floats,
    step: float,
) -> None:
    """θ += η γ^t Σ_j Q_j(t) ∇log π(a_t | s_t), for each copy."""
    for copy, state in enumerate(states):
        for action in range(len(policy)):
            score = (action == taken[copy]) - policy[action, copy]
            preferences[state, action] += step * worth[copy] * score
