"""The sweeps behind the results page."""

import contextlib
import functools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx

from launcher.experiments.given import GivenSettings
from launcher.experiments.planning import make_plan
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
    def name(self) -> str:
        return f"{self.lanes} × {self.length}, {self.cars}"

    @property
    def space(self) -> float:
        return self.lanes * self.length / self.cars

    @property
    def widest(self) -> int:
        return self.length // 2


ROADS = Road(3, 7, 3, 3), Road(5, 20, 5, 2), Road(5, 20, 3, 4), Road(6, 28, 4, 2)
REWARDS = ["global", "partial"]
LEARNERS = "pja", "independent", "pairwise", "dvf", "max-plus", "actor-critic", "poem", "ppo"
BASELINES = "rule", "random"
COMPARED_TEAM = 8
EXAMPLE_TEAM = 4
"""The paper's worked example, and the size from which it sees values drop."""
LARGEST_DENSE_TEAM = 5
"""Friend-Q's table on a larger ring has tens of millions of entries, most never visited."""
FRIEND_Q_BUDGET = {"learner.table": "sparse", "training.steps": 10_000_000}
FARTHEST_ON_A_RING, FARTHEST_ON_A_ROAD = 2, 5
"""Wider views have tables that no run could fill."""
FIRST_SEED = 100
"""The learners' defaults were tuned on lower seeds."""
NETWORK_FILE = "florentine-families.csv"


@dataclass(frozen=True)
class Size:
    seeds: int
    teams: tuple[int, ...]
    large_teams: tuple[int, ...]
    roads: tuple[Road, ...]
    learners: tuple[str, ...]
    effort: float
    """The share of its default steps that each run takes."""
    episodes: int

    def scaled(self, effort: float, seeds: int | None) -> "Size":
        return replace(self, effort=self.effort * effort, seeds=seeds or self.seeds)


_AVAILABLE = (*(each for each in LEARNERS if each != "ppo" or find_spec("torch")), *BASELINES)
FULL = Size(10, tuple(range(1, 8)), (4, 16, 64), ROADS, _AVAILABLE, 1.0, 32_768)
QUICK = Size(2, tuple(range(1, 6)), (4, 16), ROADS, _AVAILABLE, 0.02, 512)


def write_network(folder: Path) -> None:
    """Padgett's marriages among 15 families of Florence, as networkx has them."""
    lines = nx.generate_edgelist(nx.florentine_families_graph(), ",", data=False)
    (folder / NETWORK_FILE).write_text("\n".join(["source,target", *lines, ""]))


def studies(size: Size, folder: Path) -> dict[str, Grid]:
    """A study whose name ends in "halved" repeats part of another with half the steps."""

    def grid(
        settings: TomlTable,
        cases: list[TomlTable],
        share: float = 1,
        seeds: int = size.seeds,
        **axes: Any,
    ) -> Grid:
        def with_steps(case: TomlTable) -> TomlTable:
            steps = case.get("training.steps") or _default_steps(settings | case)
            return case | {"training.steps": round(steps * share * size.effort)}

        sweep = {"cases": list(map(with_steps, cases))} | {f"view.{k}": v for k, v in axes.items()}
        common = {
            "seed": FIRST_SEED,
            "evaluation.episodes": size.episodes,
            "training.snapshots": 0,
            "trace.enabled": False,
            "cluster.memory_mb": 7000,
        }
        given = GivenSettings.read(None, {"sweep": sweep} | common | settings)
        return Grid.read(given, seeds=seeds)

    def teams(sizes: Iterable[int]) -> list[TomlTable]:
        return [{"world.agents": team} for team in sizes]

    few_episodes = {"evaluation.episodes": max(size.episodes // 8, 2)}
    # A search that never gives up holds what each stopping rule would have seen.
    search = {"view.distance": "auto", "search.patience": EVERYONE, "search.narrow": False}
    exact = {"learner.table": "dense"}  # The paper's table, however few the steps.
    friend_q = {"view.distance": "all", "view.reward": "global"}
    highway = search | few_episodes | {"world.name": "highway", "view.reward": "global"}
    highway |= {"learner.table": "sparse", "search.max_distance": FARTHEST_ON_A_ROAD}
    roads: list[TomlTable] = [
        {"world.lanes": road.lanes, "world.length": road.length, "world.agents": road.cars}
        for road in size.roads
    ]
    friends = [
        case | (exact if team <= LARGEST_DENSE_TEAM else FRIEND_Q_BUDGET)
        for team, case in zip(size.teams, teams(size.teams), strict=True)
    ]
    learners: list[TomlTable] = [{"learner.name": name} for name in size.learners]
    compared = few_episodes | {"training.restarts": 1}
    ring = compared | {"world.agents": COMPARED_TEAM}
    network = compared | {"world.graph": str(folder / NETWORK_FILE)}
    half = max(size.seeds // 2, min(size.seeds, 2))  # for the dear studies that test no claim
    up_to = "search.max_distance"
    return {
        "rings": grid(
            search | exact | {up_to: FARTHEST_ON_A_RING}, teams(size.teams), reward=REWARDS
        ),
        "rings-halved": grid(
            search | exact | {up_to: 1}, teams(size.teams[-1:]), 0.5, reward=REWARDS
        ),
        "friend-q": grid(friend_q, friends),
        "friend-q-halved": grid(friend_q | exact, teams([EXAMPLE_TEAM]), 0.5),
        "roads": grid(highway, roads),
        "roads-halved": grid(highway | {up_to: 2}, roads, 0.5),
        "large-teams": grid(
            exact | few_episodes, teams(size.large_teams), seeds=half, reward=REWARDS
        ),
        "learners-ring": grid(ring, learners, seeds=half),
        "learners-ring-halved": grid(ring, learners, 0.5, half),
        "learners-network": grid(network, learners, seeds=half),
    }


def _default_steps(settings: TomlTable) -> int:
    names = {key: settings[key] for key in ("world.name", "learner.name") if key in settings}
    return _steps_for(tuple(names.items()))


@functools.cache
def _steps_for(names: tuple[tuple[str, str], ...]) -> int:
    with contextlib.closing(make_plan(GivenSettings.read(None, dict(names)))) as plan:
        return plan.experiment.training.steps
