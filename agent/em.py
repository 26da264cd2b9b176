"""PoEM's updates. Each adds up evidence from batches of episodes, and then moves the controller."""

from abc import ABC, abstractmethod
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
SURE = 2.0
"""By how many standard errors a branch must beat its row before a log is believed."""
UNSEEN = 10
"""A few lucky episodes can agree with each other, so this many more are taken to scatter."""
COMMITMENT = 0.9
SETTLED = 0.75
"""A branch this likely is left alone: making it likelier would only cost effective episodes."""


class Weights:
    """w_t = Π over agents and their decisions up to t of c / b, as [episode, tick]."""

    def __init__(self, log_ratios: Iterable[NDArray[np.float32]], discount: float) -> None:
        logs = np.cumsum(sum(each.astype(np.float64, order="C") for each in log_ratios), axis=-1)
        self.discounts: Chances = discount ** np.arange(logs.shape[1], dtype=np.float64)
        peaks = logs.max(axis=0).clip(min=-1e300)  # Finite even if no episode is possible.
        self.shares: Chances = np.exp(logs - peaks)
        """w̄: each tick's weights, scaled to add up to 1."""
        totals = self.shares.sum(axis=0).clip(min=1)
        self.shares /= totals
        self.log_totals: Chances = peaks + np.log(totals)

    def effective_episodes(self) -> float:
        """How many equally weighted episodes would give as sure an estimate of the value."""
        squares = np.einsum("et,et->t", self.shares, self.shares)
        return float(1 / np.average(np.where(squares > 0, squares, 1), weights=self.discounts))


class Update(ABC):
    def __init__(self, controller: Controller) -> None:
        self.controller = controller

    @abstractmethod
    def add(self, forward: Forward, weights: Weights, rewards: Rewards) -> None:
        """Take in a batch: the agent's own forward pass, and the team's weights and rewards."""

    @abstractmethod
    def result(self) -> Controller: ...

    def _zeros(self) -> list[Chances]:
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
        surprise = _surprise(weights, rewards)
        variances = np.einsum("et,et,et->t", weights.shares, surprise, surprise)
        spread = np.sqrt(np.average(variances, weights=weights.discounts)) + 1e-9
        gains = _gains(forward, weights, surprise)
        for exponent, (gain, use) in zip(self._exponents, gains, strict=True):
            exponent += np.clip(STEP * gain / (use + DOUBT) / spread, -1, 1)

    def result(self) -> Controller:
        pairs = zip(self.controller.tables, self._exponents, strict=True)
        moved = [np.where(old, np.maximum(old * np.exp(by), FLOOR), 0) for old, by in pairs]
        return self.controller.with_tables(moved)


class CentredOnLogs(Update):
    """The centred update for episodes that are used again and again, whose luck never evens out.

    Small steps would follow that luck, and spend the effective episodes on it. So a row changes
    only if a branch stands out from the scatter between batches, and then it goes over to that.
    """

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self._sums, self._squares, self._batches = self._zeros(), self._zeros(), 0
        self._one_episode = 0.0  # The variance of what one episode adds to a gain.

    def add(self, forward: Forward, weights: Weights, rewards: Rewards) -> None:
        gains = _gains(forward, weights, _surprise(weights, rewards))
        for total, square, (gain, _) in zip(self._sums, self._squares, gains, strict=True):
            total += gain
            square += gain**2
        self._batches += 1
        self._one_episode += np.var(rewards @ weights.discounts) / weights.effective_episodes() ** 2

    def result(self) -> Controller:
        tables = []
        for old, total, square in zip(
            self.controller.tables, self._sums, self._squares, strict=True
        ):
            open_to_change = old < SETTLED
            gain, scatter = (
                total * open_to_change,
                (square - total**2 / self._batches) * open_to_change,
            )
            errors = self._in_errors(gain, scatter)
            if old is self.controller.move:
                # An observation often calls for the same move in every node, so pool those too.
                pooled = (each.sum(axis=2, keepdims=True) for each in (gain, scatter))
                errors = np.maximum(errors, self._in_errors(*pooled) * (old > 0))
            best = np.eye(old.shape[-1])[errors.argmax(axis=-1)]
            changes = (best * open_to_change * errors > SURE).any(axis=-1, keepdims=True)
            tables.append(old + changes * COMMITMENT * (best - old))
        return self.controller.with_tables(tables)

    def _in_errors(self, gain: Chances, scatter: Chances) -> Chances:
        """A gain, in units of its standard error."""
        seen = scatter.clip(min=0) * self._batches / max(self._batches - 1, 1)
        unseen = UNSEEN * self._one_episode / self._batches
        return np.asarray(gain / np.sqrt(seen + unseen + 1e-18))


def imitated(forward: Forward) -> Controller:
    """A Baum-Welch step towards the policy that made the log, whatever it earned."""
    sigma = np.zeros_like(forward.c)
    sigma[:, -1] = 1
    # One count's worth of the old row keeps open what this batch happens not to show.
    pairs = zip(forward.counts(sigma), forward.controller.tables, strict=True)
    return forward.controller.with_tables([count + table for count, table in pairs])


def _surprise(weights: Weights, rewards: Rewards) -> Chances:
    surprise: Chances = rewards - np.einsum("et,et->t", weights.shares, rewards)
    return surprise


def _gains(forward: Forward, weights: Weights, surprise: Chances) -> list[tuple[Chances, Chances]]:
    """For μ, λ and δ: what each entry earned beyond its row's usual, and its discounted use."""
    earnings = forward.counts(weights.shares * surprise * weights.discounts)
    uses = forward.counts(weights.shares * -np.diff(weights.discounts, append=0))
    gains = []
    for earned, use in zip(earnings, uses, strict=True):
        usual = earned.sum(axis=-1, keepdims=True) / (use.sum(axis=-1, keepdims=True) + 1e-300)
        gains.append((earned - usual * use, use))
    return gains
