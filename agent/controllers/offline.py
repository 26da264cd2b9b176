"""What learning from a fixed log needs besides EM: a start, and a guard on overfitting."""

from typing import Self

import numpy as np

from agent.controllers.controller import Controller, Probabilities
from agent.controllers.em import Rewards, Update, Weights, centred_rewards, gains_and_uses
from agent.controllers.forward_backward import Forward, Histories

SIGNIFICANT = 3.0
"""By how many standard errors a branch must beat its row. A log tests thousands of branches."""
CONTRADICTED = -1.0
UNSEEN = 20
"""A few uses of a branch can agree by accident, so its variance is padded by this many uses."""
COMMITMENT = 0.9
SETTLED = 0.75
"""A branch this likely is left alone: making it likelier would only cost effective episodes."""


class CentredOnLogs(Update):
    """The centred update for a fixed log, whose sampling noise is the same in every round.

    Small steps would fit that noise, and lower the effective sample size as they did. So a row
    changes only if one branch is significantly better, and then it moves most of the way there.
    """

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        # For each table: the sums over batches of gain, gain², use and use².
        self._moments = [np.zeros((4, *table.shape)) for table in controller.tables]
        self._return_variances: list[float] = []

    def add(self, forward: Forward, weights: Weights, rewards: Rewards) -> None:
        gains = gains_and_uses(forward, weights, centred_rewards(weights, rewards))
        for moments, (gain, use) in zip(self._moments, gains, strict=True):
            moments += gain, gain**2, use, use**2
        self._return_variances.append(float(np.var(rewards @ weights.discounts)))

    def result(self, after_others: Self | None = None) -> Controller:
        """`after_others` is the same log, weighed again once other agents had made changes."""
        tables = []
        for index, old in enumerate(self.controller.tables):
            support = self._support(index)
            if after_others:  # Their changes leave too few effective episodes for the full test.
                since = after_others._support(index)
                support = np.where(since < CONTRADICTED, since, np.maximum(support, since))
            best = np.eye(old.shape[-1])[support.argmax(axis=-1)]
            changes = support.max(axis=-1, keepdims=True) > SIGNIFICANT
            tables.append(old + changes * COMMITMENT * (best - old))
        return self.controller.with_tables(tables)

    def _support(self, index: int) -> Probabilities:
        """The gain of each branch of a table that could be made likelier, in standard errors."""
        table, batches = self.controller.tables[index], len(self._return_variances)
        open_to_change = (table > 0) & (table < SETTLED)
        moments = self._moments[index] * open_to_change
        moments[1::2] = (moments[1::2] - moments[::2] ** 2 / batches).clip(min=0)
        support = self._z_scores(*moments)
        if table is self.controller.move:
            # An observation often calls for the same move in every node, so pool those too.
            support = np.maximum(support, self._z_scores(*moments.sum(axis=3, keepdims=True)))
        return np.asarray(support * open_to_change)

    def _z_scores(
        self,
        gain: Probabilities,
        gain_variance: Probabilities,
        use: Probabilities,
        use_variance: Probabilities,
    ) -> Probabilities:
        # Rare uses are a Poisson count, so variance / mean estimates the weight of a single use.
        one_use = use_variance / (use + 1e-300)
        unseen = UNSEEN * np.mean(self._return_variances) * one_use**2
        return np.asarray(gain / np.sqrt(gain_variance + unseen + 1e-24))


def imitated(forward: Forward) -> Controller:
    """A Baum-Welch step towards the policy that made the log, whatever it earned."""
    sigma = np.zeros_like(forward.c)
    sigma[:, -1] = 1
    # One count's worth of the old row keeps open what this batch happens not to show.
    pairs = zip(forward.counts(sigma), forward.controller.tables, strict=True)
    return forward.controller.with_tables([count + table for count, table in pairs])


def as_noisy_as(histories: Histories, controller: Controller, most: float) -> Controller:
    """With the noise under which these histories are likeliest, so that most of them count."""
    candidates = [controller.noisy(noise) for noise in np.linspace(0, most, 11)]
    return max(candidates, key=lambda each: Forward(each, histories).log_ratios().sum())
