"""The paper's claims, each as a test that our figures can fail."""

import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from launcher.paper.evidence import RULES, BySeed, Evidence, column
from launcher.paper.studies import LONGER
from launcher.results.estimates import Estimate, estimate
from nearsight.settings.experiment import SearchSettings

SIDES = {"<": operator.lt, ">": operator.gt, "≥": operator.ge, "≤": operator.le}
HOLDS, FAILS, UNCLEAR = "holds", "does not hold", "unclear"
EXAMPLE_TEAM = 4
"""The paper's worked example, and the size from which it sees values drop."""


class Claim(NamedTuple):
    words: str
    measure: str
    samples: BySeed
    side: str
    bound: float
    rule: str = "any"

    @property
    def figure(self) -> Estimate:
        return estimate(self.samples.tolist())

    @property
    def verdict(self) -> str:
        """It takes the whole interval, on one side of the bound or the other, to decide."""
        _, *ends = self.figure
        met = {SIDES[self.side](end, self.bound) for end in ends if end is not None}
        return UNCLEAR if len(met) != 1 else HOLDS if met.pop() else FAILS


def claims(evidence: Evidence) -> list[Claim]:
    by_rule = (
        [claim._replace(rule=name) for claim in _under(rule, evidence)]
        for name, rule in RULES.items()
    )
    return [*(claim for both in zip(*by_rule, strict=True) for claim in both), *_others(evidence)]


def _under(rule: SearchSettings, evidence: Evidence) -> Iterator[Claim]:
    teams = evidence.size.teams
    largest, large = teams[-1], [team for team in teams if team >= EXAMPLE_TEAM]
    span = f"mean of {large[0]} to {largest} agents"

    def percent(reward: str) -> BySeed:
        return np.array([evidence.percent(team, reward, rule) for team in large])

    def distance(reward: str) -> BySeed:
        return np.array([evidence.distance(team, reward, rule) for team in large])

    yield Claim(
        "The distance found grows more slowly than the distance that shows everything",
        f"Distance found by {largest} agents, global reward",
        evidence.distance(largest, "global", rule),
        *("<", largest // 2),
    )
    yield Claim(
        "The value at that distance is close to the optimum",
        f"% of the optimum, global reward, {span}",
        percent("global").mean(0),
        *("≥", 95),
    )
    yield Claim(
        f"With global reward, the value drops from {EXAMPLE_TEAM} agents on",
        f"% of the optimum, {span}, less that of {EXAMPLE_TEAM - 1}",
        percent("global").mean(0) - evidence.percent(EXAMPLE_TEAM - 1, "global", rule),
        *("<", 0),
    )
    yield Claim(
        "Partial reward does better than global reward",
        f"% of the optimum, partial less global, {span}",
        (percent("partial") - percent("global")).mean(0),
        *(">", 0),
    )
    yield Claim(
        f"Partial reward reaches the optimum, even with {EXAMPLE_TEAM} agents or more",
        f"% of the optimum, {span}",
        percent("partial").mean(0),
        *("≥", 99),
    )
    yield Claim(
        "Partial reward needs a shorter distance",
        f"Distance found, partial less global, {span}",
        (distance("partial") - distance("global")).mean(0),
        *("<", 0),
    )
    roads = evidence.size.roads
    found = np.array([column(evidence.on_road(road, rule), "distance") for road in roads])
    shares = found / [[road.widest] for road in roads]
    slopes = np.polyfit([road.space for road in roads], shares, 1)[0]
    yield Claim(
        "Cars with more space need a smaller share of the largest distance",
        "Slope of that share, in % per cell of space a car",
        np.round(100 * slopes, 9) + 0,  # A level line must not pass for a falling one by rounding.
        *("<", 0),
    )
    yield Claim(
        "The cars' distances are those of Table 1",
        "Mean gap between our distance and the paper's",
        np.abs(found - [[road.published] for road in roads]).mean(0),
        *("≤", 1),
    )


def _others(evidence: Evidence) -> Iterator[Claim]:
    largest = evidence.size.teams[-1]
    yield Claim(
        f"{EXAMPLE_TEAM} agents at distance 1 reach about 95% of Friend-Q",
        "% of Friend-Q's value, global reward",
        100 * evidence.percent_at(EXAMPLE_TEAM, "global", 1) / evidence.friend_q(EXAMPLE_TEAM),
        *("≥", 95),
    )
    yield Claim(
        "Friend-Q needs too many episodes on the largest rings",
        f"Its % of the optimum with {largest} agents",
        evidence.friend_q(largest),
        *("<", 95),
    )
    longer = f"{largest} agents at distance 1, with {LONGER} times the steps"
    yield Claim(
        "Partial reward does better than global reward, after long training",
        f"% of the optimum, partial less global, {longer}",
        evidence.long_trained("partial") - evidence.long_trained("global"),
        *(">", 0),
    )
    yield Claim(
        "Partial reward reaches the optimum, after long training",
        f"% of the optimum, {longer}",
        evidence.long_trained("partial"),
        *("≥", 99),
    )
    widest, near = (evidence.percent_at(largest, "global", each) for each in (largest // 2, 1))
    yield Claim(
        "Widening the view, from what was learned, never does worse",
        f"% of the optimum at distance {largest // 2} less at 1, {largest} agents, global reward",
        widest - near,
        *("≥", 0),
    )
