"""Tests whether agents earn as much on random numbers that they cannot have foreseen.

The agents play the evaluation again with their own random numbers unchanged. To an honest team
it makes no difference which of the two plays had the secret ones, block by block. So the chance of
a gap this large can be bounded exactly, whatever the distribution of returns.
"""

import math
import secrets

import numpy as np
from numpy.typing import ArrayLike

from environment_server.training.journal import Evaluation
from environment_server.training.stages import Stages
from nearsight.errors import RunFailed

FALSE_ALARMS = 1e-7
FEWEST_EPISODES = 64
"""A smaller evaluation is repeated more than once, or no gap would be clear."""
TILTS = np.geomspace(1e-2, 1e3, 60)


class NotConfirmed(RunFailed):
    pass


async def confirm(stages: Stages, claimed: Evaluation) -> None:
    repeats = math.ceil(FEWEST_EPISODES / len(claimed.blocks))
    scores = [await stages.score(secret=secrets.randbits(128)) for _ in range(repeats)]
    if chance_of_gap([each.blocks for each in (claimed, *scores)]) < FALSE_ALARMS:
        raise NotConfirmed(
            f"The team earns {claimed.value:.4f} on the random numbers of seed "
            f"{stages.plan.experiment.seed}, but {np.mean([each.value for each in scores]):.4f} on "
            "secret ones. So its learner can foresee the world's random numbers, or the world's "
            "copies are not independent. No value is reported. Run it again with no seed."
        )


def chance_of_gap(plays: ArrayLike) -> float:
    """Bound the chance that the first of [play, block] is as far from the mean as it is.

    This is Chernoff's bound on a permutation test, for both tails.
    """
    values = np.asarray(plays, np.float64)
    deviations = values - values.mean(axis=0)
    if (spread := np.abs(deviations).max()) <= 1e-6 * np.abs(values).max():  # only rounding
        return 1.0
    deviations *= np.sign(deviations[0].sum()) / spread
    tilted = TILTS[:, None, None] * (deviations - deviations[0])
    logs = np.logaddexp.reduce(tilted, axis=1) - math.log(len(values))
    return 2 * math.exp(min(logs.sum(axis=1).min(), 0))
