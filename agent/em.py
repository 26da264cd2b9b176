"""PoEM's updates. Each takes an agent's own forward pass, and the team's weights and rewards."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from agent.forward_backward import Forward
from nearsight.controller import Chances, Controller

Rewards = NDArray[np.float32]

STEP = 0.5
DOUBT = 1e-3
"""An entry that is used this little, per episode, moves half as far as its advantage says."""
FLOOR = 1e-4
"""No open branch gets less likely than this, so that each can still come back."""


class Weights:
    """w_t = Π over agents and their decisions up to t of c / b, as [episode, tick]."""

    def __init__(self, log_ratios: Iterable[NDArray[np.float32]], discount: float) -> None:
        logs = np.cumsum(sum(ratios.astype(np.float64) for ratios in log_ratios), axis=-1)
        self.discounts: Chances = discount ** np.arange(logs.shape[1], dtype=np.float64)
        peaks = logs.max(axis=0).clip(min=-1e300)  # Finite even if no episode is possible.
        self.shares = np.exp(logs - peaks)
        """w̄: each tick's weights, scaled to add up to 1."""
        totals = self.shares.sum(axis=0).clip(min=1)
        self.shares /= totals
        self._log_totals = peaks + np.log(totals)

    def scaled(self) -> Chances:
        """γ^t w_t, up to one factor that keeps it within the range of a float."""
        with np.errstate(divide="ignore"):
            logs = np.log(self.discounts) + self._log_totals
        scaled: Chances = self.shares * np.exp(logs - logs.max())
        return scaled

    def effective_episodes(self) -> float:
        """How many equally weighted episodes would give as sure an estimate of the value."""
        squares = np.einsum("et,et->t", self.shares, self.shares)
        return float(1 / np.average(np.where(squares > 0, squares, 1), weights=self.discounts))


def plain(forward: Forward, weights: Weights, rewards: Rewards, lowest: float) -> Controller:
    """The paper's M step, with σ_t = γ^t (r_t - R_min) w_t. It never lowers the mean of Σ σ."""
    sigma = weights.scaled() * np.maximum(rewards - np.float64(lowest), 0)
    return _from_counts(forward.controller, forward.counts(sigma))


def centred(forward: Forward, weights: Weights, rewards: Rewards) -> Controller:
    """Multiply each entry by the exponential of its advantage over the rest of its row."""
    surprise = rewards - np.einsum("et,et->t", weights.shares, rewards)
    weighted = weights.shares * surprise
    variances = np.einsum("et,et->t", weighted, surprise)
    spread = np.sqrt(np.average(variances, weights=weights.discounts))
    if spread < 1e-12:
        return forward.controller
    gains = forward.counts(weighted * weights.discounts)
    uses = forward.counts(weights.shares * -np.diff(weights.discounts, append=0))
    tables = []
    for table, gain, use in zip(forward.controller.tables, gains, uses, strict=True):
        usual = gain.sum(axis=-1, keepdims=True) / (use.sum(axis=-1, keepdims=True) + 1e-300)
        advantage = (gain - usual * use) / (use + DOUBT)
        moved = table * np.exp(np.clip(STEP * advantage / spread, -1, 1))
        tables.append(np.where(table > 0, np.maximum(moved, FLOOR), 0))
    return forward.controller.with_tables(tables)


def imitated(forward: Forward) -> Controller:
    """A Baum-Welch step towards the policy that made the log, whatever it earned."""
    sigma = np.zeros_like(forward.c)
    sigma[:, -1] = 1
    # One count's worth of the old row keeps open what this batch happens not to show.
    pairs = zip(forward.counts(sigma), forward.controller.tables, strict=True)
    return forward.controller.with_tables([count + table for count, table in pairs])


def _from_counts(controller: Controller, counts: Iterable[Chances]) -> Controller:
    pairs = zip(counts, controller.tables, strict=True)
    used = [np.where(count.sum(axis=-1, keepdims=True) > 0, count, old) for count, old in pairs]
    return controller.with_tables(used)
