"""The sweeps behind the results page."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from launcher.experiments.given import GivenSettings
from launcher.sweeps.grid import Grid
from nearsight.settings.toml_files import TomlTable
from nearsight.specs import EVERYONE


class Road(NamedTuple):
    """A row of the paper's Table 1, with the distance that it reports."""

    lanes: int
    length: int
    cars: int
    published: int

    @property
    def space(self) -> float:
        return self.lanes * self.length / self.cars

    @property
    def widest(self) -> int:
        return self.length // 2


ROADS = Road(3, 7, 3, 3), Road(5, 20, 5, 2), Road(5, 20, 3, 4), Road(6, 28, 4, 2)
REWARDS = ["global", "partial"]
LEARNERS = [
    "pja",
    "independent",
    "pairwise",
    "dvf",
    "max-plus",
    "actor-critic",
    "poem",
    "rule",
    "random",
]
COMPARED_TEAM = 8
LONGER = 25


@dataclass(frozen=True)
class Size:
    seeds: int
    teams: tuple[int, ...]
    large_teams: tuple[int, ...]
    roads: tuple[Road, ...]
    learners: tuple[str, ...]
    steps: int
    """On the paper's rings, for each distance. The other studies take a share of this."""
    episodes: int
    ticks: int
    """Copies are chosen to leave training this many ticks."""

    def scaled(self, effort: float, seeds: int | None) -> "Size":
        return replace(self, steps=round(self.steps * effort), seeds=seeds or self.seeds)


FULL = Size(
    5, tuple(range(1, 8)), (4, 8, 16, 32, 64), ROADS, tuple(LEARNERS), 2_000_000, 8192, 1000
)
QUICK = Size(2, tuple(range(1, 6)), (4, 16), ROADS, tuple(LEARNERS), 200_000, 512, 200)


def studies(size: Size) -> dict[str, Grid]:
    def grid(steps: float, episodes: float, settings: TomlTable, sweep: TomlTable) -> Grid:
        budget = {
            "training.steps": int(steps),
            "training.copies": min(max(int(steps) // size.ticks, 1), 2**14),
            "evaluation.episodes": max(int(episodes), 2),
            "trace.enabled": False,
        }
        return Grid.read(
            GivenSettings.read(None, {"sweep": sweep} | budget | settings), seeds=size.seeds
        )

    def with_the_papers_table(
        steps: float, episodes: float, settings: TomlTable, sweep: TomlTable
    ) -> Grid:
        return grid(
            steps, episodes, {"search.narrow": False, "learner.table": "sparse"} | settings, sweep
        )

    steps, episodes, teams = size.steps, size.episodes, list(size.teams)
    # A search that never gives up holds what each stopping rule would have seen.
    every_distance = {"view.distance": "auto", "search.patience": EVERYONE}
    roads = [
        {"world.lanes": road.lanes, "world.length": road.length, "world.agents": road.cars}
        for road in size.roads
    ]
    return {
        "rings": with_the_papers_table(
            steps, episodes, every_distance, {"world.agents": teams, "view.reward": REWARDS}
        ),
        "friend-q": with_the_papers_table(
            2 * steps,  # As many as a search has had by the end of distance 1.
            episodes,
            {"view.distance": "all", "view.reward": "global"},
            {"world.agents": teams},
        ),
        "long-training": with_the_papers_table(
            LONGER * steps, 4 * episodes, {"world.agents": teams[-1]}, {"view.reward": REWARDS}
        ),
        "roads": with_the_papers_table(
            steps * 0.15,
            episodes / 4,
            {"world.name": "highway", "view.reward": "global", **every_distance},
            {"cases": roads},
        ),
        "large-teams": with_the_papers_table(
            steps / 4,
            episodes / 8,
            {},
            {"world.agents": list(size.large_teams), "view.reward": REWARDS},
        ),
        "learners": grid(
            steps,
            episodes,
            {"world.agents": COMPARED_TEAM, "training.restarts": 1},
            {"learner.name": list(size.learners)},
        ),
    }
