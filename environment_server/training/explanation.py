"""Measures what each flow is worth to a trained team, by shuffling it across copies."""

import math
from collections import defaultdict
from collections.abc import Awaitable, Callable

import numpy as np
from numpy.typing import NDArray

from environment_server.interventions import Baseline, Intervention, Shuffle
from environment_server.plan import Plan
from environment_server.scope import Flow
from environment_server.training.journal import Explanation, FlowWorth

Play = Callable[[int, int, int, Intervention, float], Awaitable[NDArray[np.float64]]]
"""(draw, copies, ticks, intervention, share done) -> returns. Equal draws are paired."""

TAIL = 1e-3
EVALUATIONS, EVALUATIONS_FOR_RANKING = 32, 8
"""By default, all the flows together get as many episodes as this many evaluations."""
FEWEST_EPISODES, FEWEST_IN_A_SLOW_WORLD = 128, 8
MOST_RECORDED_ACTIONS = 2**27


async def explain(plan: Plan, play: Play, episodes: int | None, for_ranking: bool) -> Explanation:
    """Each flow is shuffled in its own block of copies, so one play tests many."""
    ticks, evaluation = plan.layout.ticks_until(TAIL), plan.experiment.evaluation
    copies = _copies(plan, ticks)
    census = Baseline(plan, copies, census=True)
    baseline = await play(0, copies, ticks, census, 0)
    flows = sorted(census.bits)
    fewest = FEWEST_IN_A_SLOW_WORLD if plan.world.slow else FEWEST_EPISODES
    budget = (EVALUATIONS_FOR_RANKING if for_ranking else EVALUATIONS) * evaluation.episodes
    share = budget // max(len(flows), 1)
    episodes = episodes or max(min(share, evaluation.episodes), fewest)
    size = copies // max(copies // episodes, 1)
    draws, at_once = math.ceil(episodes / size), copies // size
    groups = [flows[first : first + at_once] for first in range(0, len(flows), at_once)]

    value = float(baseline.mean())
    losses = defaultdict[Flow, list[NDArray[np.float64]]](list)
    changed: dict[Flow, float] = {}
    for draw in range(draws if flows else 0):
        if draw:
            baseline = await play(draw, copies, ticks, Intervention(plan, copies), draw / draws)
        for number, group in enumerate(groups):
            done, seed = (draw + number / len(groups)) / draws, plan.seed("shuffle", draw, number)
            blocks = {flow: slice(n * size, (n + 1) * size) for n, flow in enumerate(group)}
            returns = await play(draw, copies, ticks, Shuffle(plan, copies, blocks, seed), done)
            for flow, block in blocks.items():
                losses[flow].append((baseline - returns)[block])
            if not draw:
                following = Shuffle(plan, copies, blocks, seed, census)
                await play(draw, copies, ticks, following, done)
                for flow, block in blocks.items():
                    decisions = census.decisions[flow.reader, block].sum()
                    changed[flow] = following.changed[flow.reader, block].sum() / max(decisions, 1)

    def worth(flow: Flow) -> FlowWorth:
        lost = np.concatenate(losses[flow])
        return FlowWorth(
            flow=flow,
            bits=census.bits[flow] / max(census.decisions[flow.reader].sum(), 1),
            decisions_changed=changed[flow],
            value_lost=lost.mean(),
            standard_error=lost.std(ddof=1) / math.sqrt(len(lost)),
            episodes=len(lost),
        )

    return Explanation(value=value, flows=list(map(worth, flows)))


def _copies(plan: Plan, ticks: int) -> int:
    """A small evaluation is widened, as there are many plays and a tick costs a round trip."""
    agents, copies = len(plan.layout.agents), plan.experiment.evaluation.copies
    if not plan.world.slow:
        copies = max(copies, min(2048, 2**16 // agents))
    numbers = agents * ticks * (4 * plan.layout.action_width or 1)
    return max(min(copies, MOST_RECORDED_ACTIONS // numbers), 2)
