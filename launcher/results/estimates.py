"""Means and interquartile means over seeds, with 95% intervals."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit


class Estimate(NamedTuple):
    centre: float
    low: float | None
    high: float | None

    def text(self, spec: str = ".4g") -> str:
        ends = "" if self.low == self.high else f" ({self.low:{spec}} to {self.high:{spec}})"
        return f"{self.centre:{spec}}{ends}"

    def clearly_above(self, other: "Estimate") -> bool:
        return self.low is not None and other.high is not None and self.low > other.high


TRIMMED = {"mean": 0.0, "iqm": 0.25}
"""For each statistic, the share of the samples that it leaves out at each end."""


def estimate(samples: Sequence[float], statistic: str = "mean") -> Estimate:
    """A trimmed mean with Yuen's 95% interval, which for the mean is Student's.

    One sample gives no interval.
    """
    data = np.sort(np.asarray(samples, float))
    cut = int(TRIMMED[statistic] * len(data))
    kept = data[cut : len(data) - cut]
    if len(data) < 2:
        return Estimate(float(kept[0]), None, None)
    if kept[0] == kept[-1]:
        return Estimate(*[float(kept[0])] * 3)
    winsorised_squares = len(data) * data.clip(kept[0], kept[-1]).var()
    error = math.sqrt(winsorised_squares / (len(kept) * (len(kept) - 1)))
    centre, half = float(kept.mean()), float(stdtrit(len(kept) - 1, 0.975) * error)
    return Estimate(centre, centre - half, centre + half)
