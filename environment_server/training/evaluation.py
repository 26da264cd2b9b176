"""Sums up the episodes of an evaluation."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from environment_server.information import ACTING, Information
from environment_server.training.episodes import EpisodeResult
from environment_server.training.journal import Evaluation
from nearsight.world import Layout

BLOCKS = 256


def summarise_evaluation(
    results: Sequence[EpisodeResult], layout: Layout, ticks: int
) -> Evaluation:
    returns = np.concatenate([each.returns for each in results])
    agent_steps = sum(each.steps for each in results) * len(layout.agents)
    events, information = Counter[str](), Information()
    for result in results:
        events.update(result.events)
        information.add(result.information)
    return Evaluation(
        value=float(returns.mean()),
        blocks=[float(each.mean()) for each in np.array_split(returns, min(BLOCKS, len(returns)))],
        events={name: count / max(agent_steps, 1) for name, count in events.items()},
        tail=_tail(results, layout.discount, ticks),
        bits_per_decision=information.per_decision(ACTING),
    )


def _tail(results: Sequence[EpisodeResult], discount: float, ticks: int) -> tuple[float, float]:
    """Bounds from the rewards that were seen, since a declared range is often far too wide."""
    if not any(each.cut_off for each in results):
        return 0, 0
    weight = discount**ticks / (1 - discount)
    lows, highs = zip(*(each.reward_bounds for each in results), strict=True)
    return weight * min(lows), weight * max(highs)
