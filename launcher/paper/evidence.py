"""The studies' figures, as one number for each seed. All share their seeds, so they pair."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from environment_server.training.journal import Evaluation, Saving, Training
from environment_server.training.schedules import by_return, by_value_change
from environment_server.training.trials import Trial
from launcher.paper.studies import Road, Size
from launcher.sweeps.folder import Finished
from nearsight.settings.experiment import SearchSettings

BySeed = NDArray[np.float64]
Summary = dict[str, Any]

INCIDENTAL = "seed", "training.steps", "learner.table"
OURS, PAPERS = SearchSettings(stop="return"), SearchSettings(stop="paper")
RULES = {"ours": OURS, "paper's": PAPERS}


def stopped_by(rule: SearchSettings, distances: Sequence[Summary]) -> Summary:
    """What a search under this rule would choose. No rule affects training, only where it ends."""
    choose = by_return if rule.stop == "return" else by_value_change
    tried: list[Trial] = []
    for each in distances:
        saved = Saving(value_change=each.get("value_change"))
        tried.append(Trial(Training(distance=len(tried)), Evaluation(value=each["value"]), saved))
        chosen, settled = choose(tried, rule)
        if settled:
            break
    return distances[chosen.distance]


def column(summaries: Sequence[Summary], name: str) -> BySeed:
    return np.array([each[name] for each in summaries], float)


@dataclass(frozen=True)
class Evidence:
    size: Size
    cells: Mapping[str, Sequence[Finished]]
    optima: Mapping[int, float]
    """By the size of the ring."""

    def runs(self, study: str, *varied: object) -> list[Summary]:
        """`varied` holds a value for each key that the study varies, but for incidental ones."""
        return [
            cell.summary
            for cell in self.cells[study]
            if tuple(v for key, v in cell.varied.items() if key not in INCIDENTAL) == varied
        ]

    def on_ring(self, team: int, reward: str, rule: SearchSettings) -> list[Summary]:
        return [stopped_by(rule, run["distances"]) for run in self.runs("rings", team, reward)]

    def on_road(self, road: Road, rule: SearchSettings) -> list[Summary]:
        runs = self.runs("roads", road.lanes, road.length, road.cars)
        return [stopped_by(rule, run["distances"]) for run in runs]

    def distance(self, team: int, reward: str, rule: SearchSettings) -> BySeed:
        return column(self.on_ring(team, reward, rule), "distance")

    def percent(self, team: int, reward: str, rule: SearchSettings) -> BySeed:
        """The value as a percentage of the exact optimum. So are the next two."""
        return 100 * column(self.on_ring(team, reward, rule), "value") / self.optima[team]

    def percent_at(self, team: int, reward: str, distance: int) -> BySeed:
        trials = [run["distances"][distance] for run in self.runs("rings", team, reward)]
        return 100 * column(trials, "value") / self.optima[team]

    def friend_q(self, team: int) -> BySeed:
        return 100 * column(self.runs("friend-q", team), "value") / self.optima[team]

    def gain_from_doubling(self, study: str, *varied: object) -> BySeed:
        """What the second half of the steps added, in % of the value.

        Searches are compared at the widest distance that both reached.
        """
        pairs = zip(self.runs(study, *varied), self.runs(f"{study}-halved", *varied), strict=True)
        gains = []
        for whole, half in pairs:
            *_, (whole, half) = zip(
                *(each.get("distances", [each]) for each in (whole, half)), strict=False
            )
            gains.append(100 * (whole["value"] - half["value"]) / abs(whole["value"]))
        return np.array(gains)
