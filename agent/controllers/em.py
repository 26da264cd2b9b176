"""PoEM's updates. Each adds up evidence from batches of episodes, and then moves the controller."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from agent.controllers.controller import Controller, Probabilities
from agent.controllers.forward_backward import Forward
from nearsight.kernels import kernel, reads

Rewards = NDArray[np.float32]

STEP = 0.5
DOUBT = 1e-3
"""An entry that is used this little, per episode, moves half as far as its advantage says."""
FLOOR = 1e-4
"""No open branch gets less likely than this, so that each can still come back."""


class Weights:
    """w_t = Π over agents and their decisions up to t of c / b, as [episode, tick]."""

    def __init__(self, log_ratios: Sequence[NDArray[np.float32]], discount: float) -> None:
        logs = _running_totals(np.array(log_ratios, np.float32))
        self.discounts: Probabilities = discount ** np.arange(logs.shape[1], dtype=np.float64)
        peaks = logs.max(axis=0).clip(min=-1e300)  # Finite even if no episode is possible.
        self.shares: Probabilities = np.exp(logs - peaks)
        """w̄: each tick's weights, scaled to add up to 1."""
        totals = self.shares.sum(axis=0).clip(min=1)
        self.shares /= totals
        self.log_totals: Probabilities = peaks + np.log(totals)

    def effective_episodes(self) -> float:
        """How many equally weighted episodes would give as sure an estimate of the value."""
        squares = np.einsum("et,et->t", self.shares, self.shares)
        return float(1 / np.average(np.where(squares > 0, squares, 1), weights=self.discounts))


@kernel
def _running_totals(logs: Annotated[NDArray[np.float32], reads(np.float32, 3)]) -> Probabilities:
    """Sum an array of [agent, episode, tick] over the agents, and up to each tick."""
    agents, episodes, ticks = logs.shape
    totals = np.empty((episodes, ticks))
    for episode in range(episodes):
        total = 0.0
        for tick in range(ticks):
            for agent in range(agents):
                total += logs[agent, episode, tick]
            totals[episode, tick] = total
    return totals


class Update(ABC):
    def __init__(self, controller: Controller) -> None:
        self.controller = controller

    @abstractmethod
    def add(self, forward: Forward, weights: Weights, rewards: Rewards) -> None:
        """Take in a batch: the agent's own forward pass, and the team's weights and rewards."""

    @abstractmethod
    def result(self) -> Controller: ...

    def _zeros(self) -> list[Probabilities]:
        return [np.zeros_like(table) for table in self.controller.tables]


class Plain(Update):
    """The paper's M step, with σ_t = γ^t (r_t - R_min) w_t. It never lowers the mean of Σ σ."""

    def __init__(self, controller: Controller, lowest_reward: float) -> None:
        super().__init__(controller)
        self._lowest, self._counts = np.float64(lowest_reward), self._zeros()
        self._log_unit = -np.inf  # Counts are in this unit, since w can be beyond a float.

    def add(self, forward: Forward, weights: Weights, rewards: Rewards) -> None:
        with np.errstate(divide="ignore"):
            logs = np.log(weights.discounts) + weights.log_totals
        unit = max(self._log_unit, logs.max())
        sigma = weights.shares * np.exp(logs - unit) * np.maximum(rewards - self._lowest, 0)
        pairs = zip(self._counts, forward.counts(sigma), strict=True)
        self._counts = [old * np.exp(self._log_unit - unit) + new for old, new in pairs]
        self._log_unit = unit

    def result(self) -> Controller:
        pairs = zip(self._counts, self.controller.tables, strict=True)
        used = [np.where(new.sum(axis=-1, keepdims=True) > 0, new, old) for new, old in pairs]
        return self.controller.with_tables(used)


class Centred(Update):
    """Multiply each entry by the exponential of its advantage over the rest of its row."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self._exponents = self._zeros()

    def add(self, forward: Forward, weights: Weights, rewards: Rewards) -> None:
        centred = centred_rewards(weights, rewards)
        variances = np.einsum("et,et,et->t", weights.shares, centred, centred)
        spread = np.sqrt(np.average(variances, weights=weights.discounts)) + 1e-9
        gains = gains_and_uses(forward, weights, centred)
        for exponent, (gain, use) in zip(self._exponents, gains, strict=True):
            exponent += np.clip(STEP * gain / (use + DOUBT) / spread, -1, 1)

    def result(self) -> Controller:
        pairs = zip(self.controller.tables, self._exponents, strict=True)
        moved = [np.where(old, np.maximum(old * np.exp(by), FLOOR), 0) for old, by in pairs]
        return self.controller.with_tables(moved)


def centred_rewards(weights: Weights, rewards: Rewards) -> Probabilities:
    centred: Probabilities = rewards - np.einsum("et,et->t", weights.shares, rewards)
    return centred


def gains_and_uses(
    forward: Forward, weights: Weights, centred: Probabilities
) -> list[tuple[Probabilities, Probabilities]]:
    """For μ, λ and δ: what each entry earned beyond its row's usual, and its discounted use."""
    earnings = forward.counts(weights.shares * centred * weights.discounts)
    uses = forward.counts(weights.shares * -np.diff(weights.discounts, append=0))
    gains = []
    for earned, use in zip(earnings, uses, strict=True):
        usual = earned.sum(axis=-1, keepdims=True) / (use.sum(axis=-1, keepdims=True) + 1e-300)
        gains.append((earned - usual * use, use))
    return gains
