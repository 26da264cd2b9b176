"""The paper's claims, each as a test that our figures can fail."""

import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from launcher.paper.evidence import OURS, BySeed, Evidence, column
from launcher.paper.studies import EXAMPLE_TEAM
from launcher.results.estimates import Estimate, estimate

SIDES = {"<": operator.lt, ">": operator.gt, "≥": operator.ge, "≤": operator.le}
HOLDS, FAILS, UNCLEAR = "holds", "does not hold", "unclear"

# Differences within these bounds count as none.
SAME_VALUE = 100 * OURS.tolerance  # in % of the optimum
SAME_DISTANCE = 0.5
SAME_SLOPE = 0.5  # a quarter of the slope in the paper's table


class Claim(NamedTuple):
    words: str
    measure: str
    samples: BySeed
    side: str
    bound: float
    negligible: float = 0
    """For a claim of a difference: how large one must be to count."""

    @property
    def figure(self) -> Estimate:
        return estimate(self.samples.tolist())

    @property
    def verdict(self) -> str:
        """The whole interval must be on one side of the bound, or negligibly near it."""
        _, low, high = self.figure
        if low is None or high is None:
            return UNCLEAR
        met = [SIDES[self.side](end, self.bound) for end in (low, high)]
        near = max(high - self.bound, self.bound - low) < self.negligible
        return HOLDS if all(met) else FAILS if near or not any(met) else UNCLEAR


def claims(evidence: Evidence) -> list[Claim]:
    return [*_on_rings(evidence), *_on_roads(evidence)]


def _mean(figures: list[BySeed]) -> BySeed:
    return np.asarray(np.mean(figures, axis=0))


def _on_rings(evidence: Evidence) -> Iterator[Claim]:
    teams = evidence.size.teams
    largest, large = teams[-1], [team for team in teams if team >= EXAMPLE_TEAM]
    span = f"mean of {large[0]} to {largest} agents"

    def percent(reward: str) -> BySeed:
        return _mean([evidence.percent(team, reward, OURS) for team in large])

    def distance(reward: str) -> BySeed:
        return _mean([evidence.distance(team, reward, OURS) for team in large])

    yield Claim(
        "The distance found grows more slowly than the distance that shows everything",
        f"Distance found, global reward, {span}. Seeing everything takes 2 or more",
        distance("global"),
        *("<", 2),
    )
    yield Claim(
        "The value at that distance is close to the optimum",
        f"% of the optimum, global reward, {span}",
        percent("global"),
        *("≥", 95),
    )
    yield Claim(
        f"{EXAMPLE_TEAM} agents at distance 1 reach about 95% of Friend-Q",
        "% of Friend-Q's value, global reward",
        100 * evidence.percent_at(EXAMPLE_TEAM, "global", 1) / evidence.friend_q(EXAMPLE_TEAM),
        *("≥", 95),
    )
    yield Claim(
        "Friend-Q needs too many episodes on the largest rings",
        f"Its % of the optimum with {largest} agents, within its budget",
        evidence.friend_q(largest),
        *("<", 95),
    )
    yield Claim(
        f"With global reward, the value drops from {EXAMPLE_TEAM} agents on",
        f"% of the optimum, {span}, less that of {EXAMPLE_TEAM - 1}",
        percent("global") - evidence.percent(EXAMPLE_TEAM - 1, "global", OURS),
        *("<", 0, SAME_VALUE),
    )
    yield Claim(
        "Partial reward does better than global reward",
        f"% of the optimum, partial less global, {span}",
        percent("partial") - percent("global"),
        *(">", 0, SAME_VALUE),
    )
    yield Claim(
        f"Partial reward reaches the optimum, even with {EXAMPLE_TEAM} agents or more",
        f"% of the optimum, {span}",
        percent("partial"),
        *("≥", 100 - SAME_VALUE),
    )
    yield Claim(
        "Partial reward needs a shorter distance",
        f"Distance found, partial less global, {span}",
        distance("partial") - distance("global"),
        *("<", 0, SAME_DISTANCE),
    )
    widest, near = (evidence.percent_at(largest, "global", each) for each in (2, 1))
    yield Claim(
        "Widening the view, from what was learned, never does worse",
        f"% of the optimum at distance 2 less at 1, {largest} agents, global reward",
        widest - near,
        *("≥", -SAME_VALUE),
    )


def _on_roads(evidence: Evidence) -> Iterator[Claim]:
    roads = evidence.size.roads
    found = np.array([column(evidence.on_road(road, OURS), "distance") for road in roads])
    shares = found / [[road.widest] for road in roads]
    slopes = np.polyfit([road.space for road in roads], shares, 1)[0]
    yield Claim(
        "Cars with more space need a smaller share of the largest distance",
        "Slope of that share, in % per cell of space a car",
        np.round(100 * slopes, 9) + 0,  # A level line must not pass for a falling one by rounding.
        *("<", 0, SAME_SLOPE),
    )
    yield Claim(
        "The cars' distances are those of Table 1",
        "Mean gap between our distance and the paper's",
        np.abs(found - [[road.published] for road in roads]).mean(0),
        *("≤", 1),
    )
