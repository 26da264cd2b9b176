"""Means and interquartile means over seeds, with 95% bootstrap intervals."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

RESAMPLES = 10_000


class Estimate(NamedTuple):
    centre: float
    low: float | None
    high: float | None

    def text(self, spec: str = ".4g") -> str:
        ends = "" if self.low == self.high else f" ({self.low:{spec}} to {self.high:{spec}})"
        return f"{self.centre:{spec}}{ends}"


def interquartile_mean(samples: NDArray[np.float64], axis: int = -1) -> Any:
    return stats.trim_mean(samples, 0.25, axis=axis)


STATISTICS: dict[str, Callable[..., Any]] = {"mean": np.mean, "iqm": interquartile_mean}


def estimate(samples: Sequence[float], statistic: str = "mean") -> Estimate:
    """The statistic, and the ends of its interval. One sample gives no interval."""
    data, function = np.sort(np.asarray(samples, float)), STATISTICS[statistic]
    centre = float(function(data))
    if len(data) < 2:
        return Estimate(centre, None, None)
    low, high = stats.bootstrap(
        (data,),
        function,
        n_resamples=RESAMPLES,
        batch=1000,
        method="percentile",
        confidence_level=_expanded_level(len(data)),
        random_state=np.random.default_rng(0),
    ).confidence_interval
    return Estimate(centre, float(low), float(high))


def _expanded_level(count: int) -> float:
    """With few seeds, plain percentiles are too narrow. Widen them as Student's t would."""
    reach = math.sqrt(count / (count - 1)) * stats.t.ppf(0.975, count - 1)
    return min(float(2 * stats.norm.cdf(reach) - 1), 1 - 2 / RESAMPLES)
