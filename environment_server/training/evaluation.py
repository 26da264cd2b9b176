"""Sums up the episodes of an evaluation."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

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
    figures = defaultdict[str, list[NDArray[np.float64]]](list)
    for result in results:
        for name, batches in result.results.items():
            figures[name] += batches
        events.update(result.events)
        information.add(result.information)
    value, blocks = _means(returns)
    return Evaluation(
        value=value,
        blocks=blocks,
        results={name: _means(np.concatenate(batches)) for name, batches in figures.items()},
        events={name: count / max(agent_steps, 1) for name, count in events.items()},
        tail=_tail(results, layout.discount, ticks),
        bits_per_decision=information.per_decision(ACTING),
    )


def _means(by_episode: NDArray[np.float64]) -> tuple[float, list[float]]:
    blocks = np.array_split(by_episode, min(BLOCKS, len(by_episode)))
    return float(by_episode.mean()), [float(each.mean()) for each in blocks]


def _tail(results: Sequence[EpisodeResult], discount: float, ticks: int) -> tuple[float, float]:
    """Bounds from the rewards that were seen, since a declared range is often far too wide."""
    if not any(each.cut_off for each in results):
        return 0, 0
    weight = discount**ticks / (1 - discount)
    lows, highs = zip(*(each.reward_bounds for each in results), strict=True)
    return weight * min(lows), weight * max(highs)
