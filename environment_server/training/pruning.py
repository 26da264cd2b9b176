"""Finds the least that each agent needs to see, by dropping flows and training afresh.

Shuffling only ranks the flows, since it shows what a policy leans on. Only retraining shows what
the task needs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from environment_server.scope import MAIL, Flow
from environment_server.training.journal import Evaluation, FlowWorth, Saving
from environment_server.training.stages import Stages
from environment_server.training.trials import CHOOSING, Trial

STANDARD_ERRORS = 2
DRAWS = CHOOSING, *(f"close call {number}" for number in range(11))
"""A close call is evaluated on more of these."""
CLEAR_STEP, NEGLIGIBLE = 3, 0.01
"""A ranking has a step where worth falls to a third, unless it is negligible beside the best."""


@dataclass
class Pruning:
    unpruned: Trial
    flows: int
    """How many it had."""
    best: Trial
    needs: list[Flow]
    tried: list[tuple[int, Evaluation, bool]] = field(default_factory=list)
    """For each retraining: how many flows it had, its value, and whether that was enough."""
    minimal: bool = False
    """Whether dropping any one of the needs has been tried, and failed."""


async def prune(stages: Stages, unpruned: Trial, untrained: Saving) -> Pruning:
    settings = stages.plan.experiment
    await stages.load(unpruned.saved)
    references = [unpruned.evaluation] + [await stages.evaluate(draw) for draw in DRAWS[1:]]
    worths = (await stages.explain(for_ranking=True)).flows or []
    order, lengths = candidates([each for each in worths if each.flow.variable != MAIL])
    found = Pruning(unpruned, len(order), unpruned, order)

    async def keep_if_enough(flows: list[Flow], clearly: bool) -> bool:
        await stages.load(untrained)
        scope = unpruned.scope._replace(flows=tuple(sorted(flows)))
        training = await stages.train(scope, settings.training.steps, snapshots=False)
        evaluations = []
        for draw in DRAWS:
            evaluations.append(await stages.evaluate(draw))
            spare, margin = _value_to_spare(evaluations, references, settings.search.tolerance)
            if abs(spare) >= margin or (clearly and spare < 0):
                break
        if enough := spare >= margin * clearly:
            found.best, found.needs = Trial(training, evaluations[0], await stages.save()), flows
        found.tried.append((len(flows), evaluations[0], enough))
        return enough

    while lengths:  # Bisect for the shortest head of the order that is enough.
        if len(found.tried) == settings.search.retrainings:
            return found
        place = len(lengths) // 2 if found.tried else 0
        enough = await keep_if_enough(order[: lengths[place]], clearly=False)
        lengths = lengths[:place] if enough else lengths[place + 1 :]
    if len(found.needs) <= settings.search.retrainings - len(found.tried):
        # A flow may only repeat what others say. Among so many tries, a close pass would be luck.
        for flow in reversed(found.needs):
            await keep_if_enough([each for each in found.needs if each != flow], clearly=True)
        found.minimal = True
    return found


def candidates(worths: Sequence[FlowWorth]) -> tuple[list[Flow], list[int]]:
    """An order of the flows, and the lengths of its heads that are worth trying.

    If some flows are clearly worth more than the rest, they come first, and the rest follow a
    whole reader at a time. A view with a little more in it can be harder to learn from.
    """
    estimates = _estimates(worths)
    order = sorted(estimates, key=estimates.__getitem__, reverse=True)
    values = np.array([*map(estimates.get, order), 0.0])
    values = values.clip(min=max(NEGLIGIBLE * values[0], 1e-300))
    if not (steps := values[:-2] / values[1:-1]).size or steps.max() < CLEAR_STEP:
        return order, list(range(len(order)))
    head, rest = order[: steps.argmax() + 1], order[steps.argmax() + 1 :]
    lengths = []
    for reader in dict.fromkeys(flow.reader for flow in rest):
        lengths.append(len(head))
        head += [flow for flow in rest if flow.reader == reader]
    return head, lengths


def _estimates(worths: Sequence[FlowWorth]) -> dict[Flow, float]:
    """The value lost. Where that is noisy, it is drawn towards what changed decisions suggest."""
    changed = sum(each.decisions_changed for each in worths)
    loss_per_change = max(sum(each.value_lost for each in worths), 0) / changed if changed else 0

    def estimate(worth: FlowWorth) -> float:
        suggested, noise = loss_per_change * worth.decisions_changed, worth.standard_error**2
        trust = suggested**2 / (suggested**2 + noise) if noise else 1
        return trust * worth.value_lost + (1 - trust) * suggested

    return {each.flow: estimate(each) for each in worths}


def _value_to_spare(
    pruned: Sequence[Evaluation], unpruned: Sequence[Evaluation], tolerance: float
) -> tuple[float, float]:
    """How far the value is inside the tolerance, and how much of that could be luck."""
    ours, theirs = (
        np.concatenate([each.blocks for each in side]) for side in (pruned, unpruned[: len(pruned)])
    )
    spare = ours - theirs + tolerance * abs(theirs.mean())
    margin = STANDARD_ERRORS * spare.std(ddof=1) / math.sqrt(len(spare))
    return float(spare.mean()), float(margin)
