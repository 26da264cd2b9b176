"""A stochastic finite-state controller: an agent's policy, with a node for its memory."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nearsight.errors import BadInput
from nearsight.specs import Brief

Probabilities = NDArray[np.float64]

MOST_ENTRIES = 2**23


@dataclass(frozen=True)
class Controller:
    """An observation is the agent's own variables as one number, the last variable fastest."""

    start: Probabilities
    """μ[node]"""
    choice: Probabilities
    """λ[node, action]"""
    move: Probabilities
    """δ[action, observation, node, next node]"""
    names: tuple[str, ...]

    @property
    def tables(self) -> tuple[Probabilities, Probabilities, Probabilities]:
        return self.start, self.choice, self.move

    def with_tables(self, tables: Sequence[Probabilities]) -> Self:
        start, choice, move = map(normalised, tables)
        return replace(self, start=start, choice=choice, move=move)

    def part(self, matrices: NDArray[np.intp]) -> Self:
        """With only some of δ's matrices, numbered with the observation fastest."""
        return replace(self, move=self.move.reshape(-1, *self.move.shape[2:])[None, matrices])

    def with_part(self, matrices: NDArray[np.intp], part: Self) -> Self:
        move = self.move.copy()
        move.reshape(-1, *move.shape[2:])[matrices] = part.move[0]
        return replace(part, move=move)

    def noisy(self, noise: float) -> Self:
        """This controller, but with that probability of a random action at each decision."""
        return replace(self, choice=(1 - noise) * self.choice + noise / self.choice.shape[1])

    def smoothed(self, amount: float) -> Self:
        """Give every transition some probability, since EM can never raise a zero."""
        choice = self.noisy(amount / 100).choice
        anywhere = normalised(normalised(choice.T).T @ self.choice.any(axis=0))
        start, move = ((1 - amount) * each + amount * anywhere for each in (self.start, self.move))
        return replace(self, start=start, choice=choice, move=move)

    def likeliest(self) -> Self:
        """The deterministic controller that always takes this one's likeliest branch."""
        return self.with_tables([np.eye(t.shape[-1])[t.argmax(axis=-1)] for t in self.tables])

    def arrays(self, prefix: str = "") -> dict[str, NDArray[Any]]:
        return {prefix + name: np.asarray(value) for name, value in vars(self).items()}

    @classmethod
    def from_arrays(cls, saved: Mapping[str, NDArray[Any]], prefix: str = "") -> Self | None:
        if prefix + "move" not in saved:
            return None
        start, choice, move = (saved[prefix + name] for name in ("start", "choice", "move"))
        return cls(start, choice, move, tuple(saved[prefix + "names"].tolist()))


def normalised(weights: Probabilities) -> Probabilities:
    probabilities: Probabilities = weights / weights.sum(axis=-1, keepdims=True)
    return probabilities


def move_shape(brief: Brief, nodes: int) -> tuple[int, int, int, int]:
    """The shape of δ for this agent, or BadInput if that is too large."""
    shape = len(brief.actions), math.prod(each.size for each in brief.variables), nodes, nodes
    if math.prod(shape) > MOST_ENTRIES:
        raise BadInput(
            f"A controller with {nodes} nodes, {shape[0]} actions and {shape[1]:,} observations "
            f"has more than the limit of {MOST_ENTRIES:,} moves. Use fewer nodes."
        )
    return shape
