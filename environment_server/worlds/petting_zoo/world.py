"""Any PettingZoo ParallelEnv with discrete actions, as a world: one environment for each copy."""

import weakref
from typing import Annotated, Any, Self

import networkx as nx
import numpy as np
from pydantic import Field, model_validator

from environment_server.graph_files import read_graph
from environment_server.worlds.networks import NetworkSettings, Topology
from environment_server.worlds.petting_zoo.spaces import (
    MASK,
    Choices,
    Observations,
    ObservationSettings,
)
from nearsight.errors import BadInput, RunFailed
from nearsight.limits import MAX_VALUES
from nearsight.plugins import FunctionName, failure, find_function
from nearsight.settings.validation import InputFile, Probability
from nearsight.specs import Variable
from nearsight.view import JointActions
from nearsight.world import Layout, Rewards, State, World

AXES = ("x", "y", "z")
MOST_COPIES = 4096
Cells = Annotated[int, Field(ge=1, le=MAX_VALUES // 2)]


class PettingZoo(World):
    class Settings(ObservationSettings):
        env: FunctionName
        options: dict[str, Any] = Field(default_factory=dict)
        topology: Topology | None = None
        graph: InputFile | None = None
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
        self._position = find_function(settings.position) if settings.position else None
        self._idle = [env := self._first_environment()]
        self._agents = {agent: index for index, agent in enumerate(env.possible_agents)}
        self._choices = [Choices(agent, env.action_space(agent)) for agent in self._agents]
        spaces = {agent: env.observation_space(agent) for agent in self._agents}
        self._observations = Observations(spaces, settings)
        # Views hold offsets modulo the size. At this size, left and right cannot be confused.
        places = zip(AXES, settings.grid or [], strict=False)
        offsets = [Variable(axis, 2 * cells - 1, relative=True) for axis, cells in places]
        names = [str(agent) for agent in self._agents]
        self.layout = Layout(
            agents=names,
            variables=(*self._observations.variables, *offsets),
            actions=[choices.names for choices in self._choices],
            discount=settings.discount,
            reward_range=(settings.reward_range[0], settings.reward_range[1]),
            graph=self._graph(names),
            horizon=settings.horizon,
        )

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
        envs = [self._idle.pop() if self._idle else self._new() for _ in range(copies)]
        batch = _Batch(envs, self.layout)
        # Environments are slow to build, so each is used again once its batch has been dropped.
        weakref.finalize(batch, self._idle.extend, envs)
        for copy, seed in enumerate(rng.integers(2**31, size=copies).tolist()):
            self._read(batch, copy, *envs[copy].reset(seed=seed))
        return batch.state()

    def step(
        self, state: State, actions: JointActions, rng: np.random.Generator
    ) -> tuple[State, Rewards]:
        batch: _Batch = state.hidden
        rewards = np.zeros(actions.shape, np.float32)
        for copy, (env, numbers) in enumerate(zip(batch.envs, actions.T.tolist(), strict=True)):
            if not (live := [(agent, self._agents[agent]) for agent in env.agents]):
                continue
            chosen = {agent: self._choices[index].values[numbers[index]] for agent, index in live}
            observations, earned, terminated, truncated, infos = env.step(chosen)
            for agent, index in self._agents.items():
                rewards[index, copy] = earned.get(agent, 0)
                if terminated.get(agent):
                    batch.terminated[index, copy] = True
                elif truncated.get(agent):
                    batch.truncated[index, copy] = True
            self._read(batch, copy, observations, infos)
        return batch.state(), rewards

    def _read(self, batch: "_Batch", copy: int, observations: Any, infos: Any) -> None:
        """Agents that are given no observation keep their last one."""
        env = batch.envs[copy]
        live = set(env.agents)
        for agent, index in self._agents.items():
            batch.deciding[index, copy] = agent in live
            if (observation := observations.get(agent)) is None:
                continue
            values = self._observations.read(agent, observation)
            batch.variables[index, : len(values), copy] = values
            if agent not in live:
                continue
            if self._position:
                cell = self._on_grid(agent, self._position(env.unwrapped, agent))
                batch.variables[index, -len(cell) :, copy] = cell
            masked = isinstance(observation, dict) and MASK in observation
            mask = (observation if masked else infos.get(agent, {})).get(MASK)
            if mask is not None or batch.masked:
                allowed = self._choices[index].allowed(mask)
                batch.allowed[index, : len(allowed), copy], batch.masked = allowed, True
        if not live:  # Also ends the wait of those that never appeared.
            batch.truncated[:, copy] = ~batch.terminated[:, copy]

    def _on_grid(self, agent: object, cell: Any) -> Any:
        grid = self._settings.grid or []
        if len(cell) != len(grid) or not all(0 <= n < size for n, size in zip(cell, grid)):  # noqa: B905
            raise RunFailed(f"world.position put {agent} at {cell}, off the grid of {grid}.")
        return cell

    def _new(self) -> Any:
        return self._make(**self._settings.options)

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
        named = read_graph(file, None)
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

    def __init__(self, envs: list[Any], layout: Layout) -> None:
        agents, copies = len(layout.agents), len(envs)
        self.envs = envs
        # Wide enough for the guard to see a value that is negative, too large or not whole.
        self.variables = np.zeros((agents, len(layout.variables), copies), np.float64)
        self.allowed = np.ones((agents, layout.most_actions, copies), np.bool_)
        self.masked = False
        self.deciding, self.terminated, self.truncated = np.zeros((3, agents, copies), np.bool_)

    def state(self) -> State:
        return State(
            self.variables.copy(),  # type: ignore[arg-type]
            hidden=self,
            allowed=self.allowed.copy() if self.masked else None,
            deciding=self.deciding.copy(),
            terminated=self.terminated.copy(),
            truncated=self.truncated.copy(),
        )
