"""λ-returns over a rollout, through termination, truncation and macro-actions."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nearsight.view import Outcome, View


def lambda_returns(
    views: Sequence[View], outcomes: Sequence[Outcome], values: NDArray[np.float32], trace: float
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """The return from each view, as [tick, copy], and where it belongs to a decision.

    `values` has one more tick than the rollout. They count only where the agent decides or is
    truncated, so a macro-action that outlasts the rollout has no return.
    """
    returns, usable = np.empty_like(values[1:]), np.empty(values[1:].shape, np.bool_)
    everywhere = np.ones(values.shape[1], np.bool_)
    ahead, known = values[-1], ~everywhere
    for tick in reversed(range(len(outcomes))):
        outcome, value = outcomes[tick], values[tick + 1]
        decides = everywhere if outcome.view.deciding is None else outcome.view.deciding
        if outcome.truncated is not None:
            decides, known = decides | outcome.truncated, known & ~outcome.truncated
        weight = np.where(decides, np.float32(trace) * known, np.float32(1))
        ahead = returns[tick] = outcome.reward + outcome.discount * (
            value + weight * (ahead - value)
        )
        known = known | decides | (outcome.discount == 0)
        usable[tick] = known if (decided := views[tick].deciding) is None else known & decided
    return returns, usable
