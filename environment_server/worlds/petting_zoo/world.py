"""Any PettingZoo ParallelEnv with discrete actions, as a world: one environment for each copy."""

import contextlib
import logging
import random
import weakref
from collections.abc import Iterator
from copy import deepcopy
from typing import Annotated, Any, Self

import networkx as nx
import numpy as np
from pydantic import Field, model_validator

from environment_server import watchdog
from environment_server.graph_files import read_graph
from environment_server.worlds.networks import NetworkSettings, Topology
from environment_server.worlds.petting_zoo.actions import Choices
from environment_server.worlds.petting_zoo.environment import Columns, Environment, Translation
from environment_server.worlds.petting_zoo.observations import Observations, ObservationSettings
from nearsight.errors import BadInput
from nearsight.limits import MAX_VALUES
from nearsight.plugins import FunctionName, failure, find_function
from nearsight.settings.validation import InputFile, Probability
from nearsight.specs import Variable
from nearsight.view import JointActions
from nearsight.world import Layout, Rewards, State, World

log = logging.getLogger(__name__)

AXES = ("x", "y", "z")
MOST_COPIES = 4096
Cells = Annotated[int, Field(ge=1, le=MAX_VALUES // 2)]


class PettingZoo(World):
    class Settings(ObservationSettings):
        env: FunctionName
        options: dict[str, Any] = Field(default_factory=dict)
        topology: Topology | None = None
        graph: InputFile | None = None
        literal: bool | None = None
        position: FunctionName | None = None
        grid: Annotated[list[Cells], Field(min_length=1, max_length=len(AXES))] | None = None
        discount: Probability = 0.9
        horizon: Annotated[int, Field(ge=1, le=10**6)] | None = None
        reward_range: Annotated[list[float], Field(min_length=2, max_length=2)] = [-1e9, 1e9]  # noqa: RUF012

        @model_validator(mode="after")
        def _one_measure_of_distance(self) -> Self:
            if sum(map(bool, (self.topology, self.graph, self.position))) != 1:
                raise ValueError("say who is near whom with one of topology, graph and position")
            if bool(self.position) != bool(self.grid):
                raise ValueError("position and grid go together")
            return self

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._make = find_function(settings.env)
        self._built: list[Any] = []
        weakref.finalize(self, _close, self._built)
        env = self._first_environment()
        agents = {agent: index for index, agent in enumerate(env.possible_agents)}
        self._translation = translation = Translation(
            agents,
            [Choices(agent, env.action_space(agent)) for agent in agents],
            Observations({agent: env.observation_space(agent) for agent in agents}, settings),
            find_function(settings.position) if settings.position else None,
            settings.grid or [],
        )
        self._idle = {0}
        # Views hold offsets modulo the size. At this size, left and right cannot be confused.
        places = zip(AXES, settings.grid or [], strict=False)
        offsets = [Variable(axis, 2 * cells - 1, relative=True) for axis, cells in places]
        names = [str(agent) for agent in env.possible_agents]
        self.layout = Layout(
            agents=names,
            variables=(*translation.observations.variables, *offsets),
            actions=[choices.names for choices in translation.choices],
            discount=settings.discount,
            reward_range=(settings.reward_range[0], settings.reward_range[1]),
            graph=self._graph(names),
            horizon=settings.horizon,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        _close(self._built)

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
        if copies > MOST_COPIES:
            raise BadInput(
                f"Each copy is a whole environment, so at most {MOST_COPIES} run at once. "
                "Lower training.copies and evaluation.copies."
            )
        while len(self._idle) < copies:
            watchdog.mark(watchdog.RESET)
            self._new()
            self._idle.add(len(self._built) - 1)
        taken = sorted(self._idle)[:copies]
        self._idle.difference_update(taken)
        batch = _Batch([Environment(self._built[n], self._translation) for n in taken], self.layout)
        # Environments are slow to build, so each is used again once its batch has been dropped.
        weakref.finalize(batch, self._idle.update, taken)
        seeds = rng.integers(2**31, size=copies).tolist()
        with seeded_globals(int(rng.integers(2**32))):
            for copy, (each, seed) in enumerate(zip(batch.environments, seeds, strict=True)):
                watchdog.mark(watchdog.RESET)
                each.reset(seed, Columns._make(array[..., copy] for array in batch.columns))
        return batch.state()

    def step(
        self, state: State, actions: JointActions, rng: np.random.Generator
    ) -> tuple[State, Rewards]:
        batch: _Batch = state.hidden
        with seeded_globals(int(rng.integers(2**32))):
            for each, own_actions in zip(batch.environments, actions.T.tolist(), strict=True):
                watchdog.mark(watchdog.STEP)
                each.step(own_actions)
        return batch.state(), batch.columns.rewards.copy()

    def _new(self) -> Any:
        with seeded_globals(len(self._built)):
            env = self._make(**deepcopy(self._settings.options))
        if any(env is each for each in self._built):
            raise BadInput("world.env gave the same environment twice. Each call must build one.")
        self._built.append(env)
        return env

    def _first_environment(self) -> Any:
        try:
            env = self._new()
        except Exception as error:
            raise failure(f"{self._settings.env} failed with world.options.", error) from error
        if hasattr(env, "agent_iter") or not hasattr(env, "possible_agents"):
            raise BadInput(
                f"world.env gave a {type(env).__name__}. It must give a ParallelEnv that lists "
                "its possible_agents; PettingZoo's modules call that function parallel_env."
            )
        return env

    def _graph(self, names: list[str]) -> "nx.Graph[int] | None":
        if topology := self._settings.topology:
            return NetworkSettings(agents=len(names), topology=topology).network()[1]
        if not (file := self._settings.graph):
            return None
        named = read_graph(file, None, bool(self._settings.literal))
        for name in sorted(set(named) ^ set(names)):
            raise BadInput(
                f"The nodes in {file.name} must be the environment's agents, such as "
                f"{names[0]!r}, but {name!r} is only {'an agent' if name in names else 'a node'}."
            )
        indices = {name: index for index, name in enumerate(names)}
        graph: nx.Graph[int] = nx.empty_graph(len(names))
        graph.add_edges_from((indices[one], indices[other]) for one, other in named.edges)
        return graph


class _Batch:
    """The environments of one batch of copies, and the latest that each has reported."""

    def __init__(self, environments: list[Environment], layout: Layout) -> None:
        agents, copies = len(layout.agents), len(environments)
        self.environments = environments
        self.columns = Columns(
            np.zeros((agents, len(layout.variables), copies)),
            np.ones((agents, layout.most_actions, copies), np.bool_),
            *(np.zeros((agents, copies), kind) for kind in (bool, bool, bool, np.float32)),
        )

    def state(self) -> State:
        copies: list[Any] = [array.copy() for array in self.columns]
        variables, allowed, deciding, terminated, truncated, _ = copies
        masked = any(each.masked for each in self.environments)
        return State(variables, self, allowed if masked else None, deciding, terminated, truncated)


@contextlib.contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Many environments draw from numpy's or Python's global generator. Seed both for a while."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    np.random.seed(seed)
    random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


def _close(envs: list[Any]) -> None:
    while envs:
        try:
            getattr(envs.pop(), "close", lambda: None)()
        except Exception as error:  # The run's result does not depend on it.
            log.warning("Closing an environment failed: %r", error)
