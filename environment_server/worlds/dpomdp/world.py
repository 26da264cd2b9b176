"""Any Dec-POMDP in a .dpomdp file. Each agent publishes only its latest observation."""

import itertools
from typing import Annotated, Any

import networkx as nx
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from environment_server.worlds.dpomdp.model_file import FloatArray, read_model
from environment_server.worlds.solver import PRECISION, still_to_come
from nearsight.errors import BadInput
from nearsight.kernels import Integers, kernel, reads
from nearsight.settings.validation import InputFile, Probability, Section
from nearsight.specs import Variable, state_dtype
from nearsight.view import JointActions
from nearsight.world import Layout, Rewards, State, World

NOTHING_YET = "(none)"
"""The observation before the first action."""
TRAINING_TAIL = 0.05
MOST_WORK = 2**31


class Dpomdp(World):
    class Settings(Section):
        file: InputFile
        discount: Probability | None = None
        horizon: Annotated[int, Field(ge=1, le=10**6)] | None = None

    def __init__(self, settings: Settings) -> None:
        model = self.problem = read_model(settings.file)
        discount = model.discount if settings.discount is None else settings.discount
        if discount == 1 and not settings.horizon:
            raise BadInput(
                f"{settings.file.name} is undiscounted. Set world.discount (0.9 is usual) or "
                "world.horizon."
            )
        labels = list(dict.fromkeys([*itertools.chain(*model.observations), NOTHING_YET]))
        self.layout = Layout(
            agents=model.agents,
            variables=(Variable.of("observation", *labels),),
            actions=model.actions,
            discount=discount,
            reward_range=(float(model.rewards.min()), float(model.rewards.max())),
            graph=nx.complete_graph(len(model.agents)),
            horizon=settings.horizon,
        )
        # Agents share one variable, so each one's observations go by their place among all labels.
        self._dtype, self._nothing = state_dtype(self.layout.variables), labels.index(NOTHING_YET)
        own = [[labels.index(name) for name in names] for names in model.observations]
        self.published = np.array(np.meshgrid(*own, indexing="ij"), self._dtype)
        self.published = self.published.reshape(len(own), 1, -1)
        self._start, self._moves, self._emissions = (
            table.cumsum(axis=-1).reshape(-1, table.shape[-1])
            for table in (model.start, model.transitions, model.emissions)
        )
        self._rewards = model.rewards.astype(np.float32).ravel()

    def defaults(self, learner: str) -> dict[str, Any]:
        return {
            "view.distance": 0,
            "training.episode_ticks": self.layout.ticks_until(TRAINING_TAIL),
        }

    def full_sight_bound(self) -> float:
        model, layout = self.problem, self.layout
        values = np.zeros(len(model.states))
        for sweeps in range(1, MOST_WORK // max(model.transitions.size, 2**14) + 1):
            improved = (model.rewards + model.transitions @ (layout.discount * values)).max(axis=0)
            low, high = still_to_come(improved - values, layout, sweeps)
            values = improved
            if high - low < PRECISION:
                break
        return float(model.start @ values + high)  # If the work ran out, this is still a bound.

    def reset(self, copies: int, rng: np.random.Generator) -> State:
        states = _sample(self._start, np.zeros(copies, np.int64), rng.random(copies))
        shape = len(self.layout.agents), 1, copies
        return State(np.full(shape, self._nothing, self._dtype), hidden=states)

    def step(
        self, state: State, actions: JointActions, rng: np.random.Generator
    ) -> tuple[State, Rewards]:
        joint = np.ravel_multi_index(tuple(actions), list(map(len, self.layout.actions)))
        rows, draws = joint * len(self.problem.states), rng.random((2, actions.shape[1]))
        states = _sample(self._moves, rows + state.hidden, draws[0])
        seen = _sample(self._emissions, rows + states, draws[1])
        rewards = np.tile(self._rewards[rows + state.hidden], (len(actions), 1))
        return State(self.published.take(seen, axis=2), hidden=states), rewards


@kernel
def _sample(
    cumulative: Annotated[FloatArray, reads(np.float64, 2)],
    rows: Integers,
    draws: Annotated[NDArray[np.float64], reads(np.float64, 1)],
) -> Integers:
    found = np.empty(len(rows), np.int64)
    for copy, row in enumerate(rows):
        low, high, mark = 0, cumulative.shape[1] - 1, draws[copy] * cumulative[row, -1]
        while low < high:
            middle = (low + high) >> 1
            low, high = (low, middle) if mark < cumulative[row, middle] else (middle + 1, high)
        found[copy] = low
    return found
