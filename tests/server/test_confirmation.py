"""The bound on the chance that an honest team's two scores are this far apart."""

import itertools

import numpy as np
import pytest

from environment_server.training.confirmation import FALSE_ALARMS, chance_of_gap

DRAWS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy tails": lambda rng, shape: rng.pareto(0.7, shape),
    "rare": lambda rng, shape: 1.0 * (rng.random(shape) < 0.1),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
@pytest.mark.parametrize("shape", [(2, 10), (4, 5)])
def test_it_is_never_below_the_exact_chance(draw, shape):
    rng, (plays, blocks) = np.random.default_rng(0), shape
    picks = np.array(list(itertools.product(range(plays), repeat=blocks)))
    for shift in (0, 0.5, 3, -3):
        values = draw(rng, shape) + shift * (np.arange(plays) == 0)[:, None]
        totals = values[picks, np.arange(blocks)].sum(axis=1)
        as_far = min((totals >= totals[0] - 1e-12).mean(), (totals <= totals[0] + 1e-12).mean())
        assert chance_of_gap(values) >= min(2 * as_far, 1) * (1 - 1e-9)


def test_a_gap_of_seven_standard_errors_is_clear_and_rounding_is_not():
    noise = np.random.default_rng(0).normal(size=(2, 256))
    noise -= noise.mean(axis=1, keepdims=True)
    assert chance_of_gap(noise + np.array([[7 * (2 / 256) ** 0.5], [0]])) < FALSE_ALARMS
    assert chance_of_gap([[1.0] * 256, [1 + 1e-12] * 256]) == 1
