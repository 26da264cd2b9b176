"""Epsilon-greedy choice."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearsight.draws import block_of_bits, fresh_key, uniform
from nearsight.kernels import BLOCK, Key, kernel
from nearsight.learner import Episode
from nearsight.settings.validation import Probability, Section
from nearsight.specs import Brief
from nearsight.view import Actions


class ExploringSettings(Section):
    exploration_start: Probability = 0.5
    exploration_end: Probability = 0.05

    def exploration(self, episode: Episode) -> float:
        """The probability of a random action: it falls linearly over training."""
        fall = self.exploration_start - self.exploration_end
        return self.exploration_start - fall * episode.progress if episode.learning else 0.0


def explore_as(
    brief: Brief,
    actions: NDArray[Any],
    probability: float,
    allowed: NDArray[np.bool_] | None,
    rng: np.random.Generator,
) -> NDArray[Any]:
    """For either kind of action."""
    if not brief.real_actions:
        return explore(actions, probability, len(brief.actions), allowed, rng)
    copies = actions.shape[-1]
    random = [each.sample(copies, rng) for each in brief.real_actions]
    return np.where(rng.random(copies) < probability, random, actions)


def explore(
    actions: Actions,
    probability: float,
    count: int,
    allowed: NDArray[np.bool_] | None,
    rng: np.random.Generator,
) -> Actions:
    if allowed is None:
        return _swap_some(actions, probability, count, fresh_key(rng)) if probability else actions
    copies = len(actions)
    keep = allowed[actions, np.arange(copies)] & (rng.random(copies) >= probability)
    random_allowed = ((1 + rng.random(allowed.shape)) * allowed).argmax(axis=0)
    return np.where(keep, actions, random_allowed.astype(np.uint8))


def probabilities_of(
    chosen: Actions,
    actions: Actions,
    probability: float,
    count: int,
    allowed: NDArray[np.bool_] | None,
) -> NDArray[np.float64]:
    """How likely `explore` was to turn `actions` into `chosen`."""
    allowed = np.ones((count, len(actions)), np.bool_) if allowed is None else allowed
    swapped = np.where(allowed[actions, np.arange(len(actions))], probability, 1.0)
    return np.asarray(
        swapped / allowed.sum(axis=0).clip(min=1) + (1 - swapped) * (chosen == actions)
    )


@kernel
def _swap_some(actions: Actions, probability: float, count: int, key: Key) -> Actions:
    chosen, drawn = np.empty(len(actions), np.uint8), np.empty(BLOCK, np.uint16)
    # A draw below the probability is uniform below it, so it can choose the action too.
    no_swap, scale = np.float32(count), np.float32(count) / probability
    for start in range(0, len(actions), BLOCK):
        block, greedy = chosen[start : start + BLOCK], actions[start:]
        bits = block_of_bits(key, start, len(block))
        for copy in range(len(block)):
            scaled = uniform(bits[copy]) * scale
            drawn[copy] = np.int32(scaled if scaled < no_swap else no_swap)
        for copy in range(len(block)):  # A separate loop over narrow numbers uses wider vectors.
            swap, kept = drawn[copy], greedy[copy]
            block[copy] = np.uint8(swap) if swap < np.uint16(count) else kept
    return chosen
