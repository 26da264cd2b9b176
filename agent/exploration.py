"""Epsilon-greedy choice."""

import numpy as np
from numpy.typing import NDArray

from nearsight.kernels import Key, draw, fresh_key, kernel
from nearsight.learner import Episode
from nearsight.sections import Chance, Section
from nearsight.view import Actions


class ExploringSettings(Section):
    exploration_start: Chance = 0.5
    exploration_end: Chance = 0.05

    def exploration(self, episode: Episode) -> float:
        """The chance of a random action: it falls linearly over training."""
        fall = self.exploration_start - self.exploration_end
        return self.exploration_start - fall * episode.progress if episode.learning else 0.0


def explore(
    actions: Actions,
    chance: float,
    count: int,
    allowed: NDArray[np.bool_] | None,
    rng: np.random.Generator,
) -> Actions:
    if allowed is None:
        return _swap_some(actions, chance, count, fresh_key(rng)) if chance else actions
    copies = len(actions)
    keep = allowed[actions, np.arange(copies)] & (rng.random(copies) >= chance)
    random_allowed = ((1 + rng.random(allowed.shape)) * allowed).argmax(axis=0)
    return np.where(keep, actions, random_allowed.astype(np.uint8))


def chances_of(
    chosen: Actions, actions: Actions, chance: float, count: int, allowed: NDArray[np.bool_] | None
) -> NDArray[np.float64]:
    """How likely `explore` was to turn `actions` into `chosen`."""
    allowed = np.ones((count, len(actions)), np.bool_) if allowed is None else allowed
    swapped = np.where(allowed[actions, np.arange(len(actions))], chance, 1.0)
    return np.asarray(
        swapped / allowed.sum(axis=0).clip(min=1) + (1 - swapped) * (chosen == actions)
    )


@kernel
def _swap_some(actions: Actions, chance: float, count: int, key: Key) -> Actions:
    chosen = np.empty(len(actions), np.uint8)
    for copy in range(len(actions)):
        luck, pick = draw(key, copy)
        random_action = np.uint8(np.int32(pick * np.float32(count)))
        greedy_action = actions[copy]
        chosen[copy] = random_action if luck < chance else greedy_action
    return chosen
