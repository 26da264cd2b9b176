"""Lookout: name the random bit of the agent `reach` places on. Its answer is known exactly."""

from typing import Annotated, Any

import networkx as nx
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from environment_server.worlds.networks import AgentCount, numbered
from nearsight.errors import BadInput
from nearsight.settings.validation import Section
from nearsight.specs import Variable
from nearsight.view import JointActions
from nearsight.world import Layout, LocalModel, Rewards, State, World

FAIR_COIN = np.array([0.5, 0.5])


class Lookout(World):
    class Settings(Section):
        agents: AgentCount = 8
        reach: Annotated[int, Field(ge=0)] = 1

    def __init__(self, settings: Settings) -> None:
        self._agents, self._reach = settings.agents, settings.reach
        if self._agents < 2 * self._reach:
            raise BadInput(
                f"A reach of {self._reach} needs world.agents of at least {2 * self._reach}: "
                "on a smaller ring the target is nearer the other way round."
            )
        self.layout = Layout(
            agents=numbered(self._agents),
            variables=(Variable.of("bit", "0", "1"),),
            actions=[("say 0", "say 1")] * self._agents,
            discount=0.5,
            reward_range=(0, 1),
            graph=nx.cycle_graph(self._agents),
        )

    def defaults(self, learner: str) -> dict[str, Any]:
        return {"training.steps": 2_000_000 * max(1, self._reach**2 - 3)}

    def reset(self, copies: int, rng: np.random.Generator) -> State:
        bits = self._agents * copies
        random_bytes = rng.bit_generator.random_raw(bits // 64 + 1).view(np.uint8)
        return State(np.unpackbits(random_bytes, count=bits).reshape(self._agents, 1, copies))

    def step(
        self, state: State, actions: JointActions, rng: np.random.Generator
    ) -> tuple[State, Rewards]:
        targets = np.roll(state.variables[:, 0], -self._reach, axis=0)
        return self.reset(actions.shape[1], rng), (actions == targets).view(np.uint8)

    def model(self) -> list[LocalModel]:
        def rule(
            bit: int, said: int, watched: tuple[int, ...]
        ) -> tuple[NDArray[np.float64], float]:
            return FAIR_COIN, float(said == (watched[0] if watched else bit))

        return [
            LocalModel(
                FAIR_COIN, (0, 1), [(agent + self._reach) % self._agents] * bool(self._reach), rule
            )
            for agent in range(self._agents)
        ]
