"""A PettingZoo or multi-agent Gymnasium environment as a world: one environment for each copy."""

import itertools
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from environment_server.graph_files import read_graph
from environment_server.worlds.networks import NetworkSettings
from environment_server.worlds.petting_zoo.host import Task
from environment_server.worlds.petting_zoo.pool import Pool
from environment_server.worlds.petting_zoo.settings import AXES, AdapterSettings
from nearsight.errors import BadInput
from nearsight.plugins import find_function
from nearsight.workers import Workers
from nearsight.world import Layout, Rewards, State, World

MOST_COPIES = 4096
MOST_ISOLATED = 256


@dataclass
class _Batch:
    """The environments that one batch of copies holds, until it is dropped."""

    environments: list[int]


class PettingZoo(World):
    Settings = AdapterSettings
    slow = True

    def __init__(self, settings: AdapterSettings) -> None:
        self._settings, self._pool = settings, Pool(settings)
        weakref.finalize(self, self._pool.close)
        self._taken: set[int] = set()
        translation = self._pool.here.translation(0)
        names = [str(agent) for agent in translation.agents]
        alike = all(len(own) == len(translation.variables) for own in translation.own_variables)
        self.layout = Layout(
            agents=names,
            variables=translation.variables,
            actions=[each.layout for each in translation.actions],
            discount=settings.discount,
            reward_range=(settings.reward_range[0], settings.reward_range[1]),
            graph=self._graph(names),
            horizon=settings.horizon,
            own_variables=None if alike else translation.own_variables,
        )
        if settings.isolate:
            self._pool.here.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.close()

    def use_workers(self, workers: Workers) -> None:
        super().use_workers(workers)
        self._pool.processes = workers.count

    def defaults(self, learner: str) -> dict[str, Any]:
        """Sizes for an environment that takes about a millisecond a step."""
        settings = self._settings
        return {
            "view.variables": list(AXES[: len(settings.grid or [])]),
            "training.steps": 50_000,
            "training.copies": 16,
            "training.episode_ticks": settings.horizon or settings.options.get("max_cycles", 100),
            "evaluation.episodes": 128,
            "evaluation.copies": 16,
        }

    def reset(self, copies: int, rng: np.random.Generator) -> State:
        most, each = (
            (MOST_ISOLATED, "process") if self._settings.isolate else (MOST_COPIES, "environment")
        )
        if copies > most:
            raise BadInput(
                f"Each copy is a whole {each}, so at most {most} run at once. "
                "Lower training.copies and evaluation.copies."
            )
        idle = itertools.filterfalse(self._taken.__contains__, itertools.count())
        batch = _Batch(list(itertools.islice(idle, copies)))
        self._taken.update(batch.environments)
        # Environments are slow to build, so each is used again once its batch has been dropped.
        weakref.finalize(batch, self._taken.difference_update, batch.environments)
        return self._advance(batch, [None] * copies, rng)[0]

    def step(
        self, state: State, actions: NDArray[Any], rng: np.random.Generator
    ) -> tuple[State, Rewards]:
        return self._advance(state.hidden, np.moveaxis(actions, -1, 0).tolist(), rng)

    def _advance(
        self, batch: _Batch, actions: list[Any], rng: np.random.Generator
    ) -> tuple[State, Rewards]:
        seeds = rng.integers(2**31, size=len(actions)).tolist()
        reports = self._pool.carry_out(list(map(Task, batch.environments, seeds, actions)))

        def field(name: str) -> NDArray[Any]:
            return np.moveaxis(reports[name], 0, -1).copy()

        # A mask that says nothing is left out, which lets server and agents take their quick paths.
        masks = (
            field("allowed") if reports["masked"].any() else None,
            None if reports["deciding"].all() else field("deciding"),
            field("terminated") if reports["terminated"].any() else None,
            field("truncated") if reports["truncated"].any() else None,
        )
        results = dict(zip(self._settings.results or [], field("results"), strict=True))
        return State(field("variables"), batch, *masks, results=results), field("rewards")

    def _graph(self, names: list[str]) -> "nx.Graph[int] | None":
        settings = self._settings
        if settings.topology:
            return NetworkSettings(agents=len(names), topology=settings.topology).network()[1]
        if settings.links:
            links = find_function(settings.links)(self._pool.here.environment(0).unwrapped)
            return _graph_of(names, [(str(one), str(other)) for one, other in links])
        if not (file := settings.graph):
            return None
        named = read_graph(file, None, bool(settings.literal))
        for name in sorted(set(named) ^ set(names)):
            raise BadInput(
                f"The nodes in {file.name} must be the environment's agents, such as "
                f"{names[0]!r}, but {name!r} is only {'an agent' if name in names else 'a node'}."
            )
        return _graph_of(names, named.edges)


def _graph_of(names: list[str], links: Iterable[tuple[str, str]]) -> "nx.Graph[int]":
    indices = {name: index for index, name in enumerate(names)}
    graph: nx.Graph[int] = nx.empty_graph(len(names))
    try:
        graph.add_edges_from((indices[one], indices[other]) for one, other in links)
    except KeyError as error:
        raise BadInput(f"world.links names {error}, which is not an agent.") from None
    return graph
