"""Any Dec-POMDP in a .dpomdp file. Each agent publishes only its latest observation."""

import itertools
import math
from collections.abc import Sequence
from functools import reduce
from typing import Annotated, Any

import networkx as nx
import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy import sparse

from environment_server.worlds.dpomdp_file import Table, read_model
from nearsight.controller import Controller
from nearsight.description import Variable, state_dtype
from nearsight.errors import BadInput
from nearsight.kernels import Integers, kernel, reads
from nearsight.sections import Chance, InputFile, Section
from nearsight.view import JointActions
from nearsight.world import Layout, Rewards, State, World

NOTHING_YET = "(none)"
"""The observation before the first action."""
TRAINING_TAIL = 0.05
EXACT_TAIL = 1e-14
MOST_LINKS = 2**25
MOST_EXACT_WORK = 2**35


class Dpomdp(World):
    class Settings(Section):
        file: InputFile
        discount: Chance | None = None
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
        self._published = np.array(np.meshgrid(*own, indexing="ij"), self._dtype)
        self._published = self._published.reshape(len(own), 1, -1)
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

    def reset(self, copies: int, rng: np.random.Generator) -> State:
        states = _sample(self._start, np.zeros(copies, np.int64), rng.random(copies))
        shape = len(self.layout.agents), 1, copies
        return State(np.full(shape, self._nothing, self._dtype), hidden=states)

    def step(
        self, state: State, actions: JointActions, rng: np.random.Generator
    ) -> tuple[State, Rewards]:
        joint = np.ravel_multi_index(tuple(actions), list(map(len, self.layout.actions)))
        rows, luck = joint * len(self.problem.states), rng.random((2, actions.shape[1]))
        states = _sample(self._moves, rows + state.hidden, luck[0])
        seen = _sample(self._emissions, rows + states, luck[1])
        rewards = np.tile(self._rewards[rows + state.hidden], (len(actions), 1))
        return State(self._published.take(seen, axis=2), hidden=states), rewards

    def exact_value(self, controllers: Sequence[Controller]) -> float:
        """Follow the Markov chain over the state and every agent's node."""
        chain, ticks = self._chain(controllers).T.tocsr(), self.layout.ticks_until(EXACT_TAIL)
        if ticks * max(chain.nnz, 2**12) > MOST_EXACT_WORK:
            raise _too_large()
        choices = _jointly([each.choice for each in controllers])
        rewards = (choices @ self.problem.rewards).T.ravel()
        chances = _jointly([self.problem.start, *(each.start for each in controllers)])
        value = 0.0
        for tick in range(ticks):
            value += self.layout.discount**tick * float(chances @ rewards)
            chances = chain @ chances
        return value

    def _chain(self, controllers: Sequence[Controller]) -> Any:
        model, links, parts = self.problem, 0, []
        nodes = math.prod(len(each.start) for each in controllers)
        if nodes * max(model.rewards.shape) > MOST_LINKS:
            raise _too_large()
        for joint, actions in enumerate(np.ndindex(*map(len, model.actions))):
            moves = sparse.csr_array(model.transitions[joint])
            for seen in np.flatnonzero(model.emissions[joint].any(axis=0)):
                own = zip(controllers, actions, self._published[:, 0, seen], strict=True)
                factors: list[Any] = [moves * model.emissions[joint, :, seen]]
                factors += [sparse.coo_array(c.choice[:, [m]] * c.move[m, o]) for c, m, o in own]
                factors[0].eliminate_zeros()
                if (links := links + math.prod(each.nnz for each in factors)) > MOST_LINKS:
                    raise _too_large()
                parts.append(reduce(lambda a, b: sparse.kron(a, b, format="coo"), factors))
        data, rows, columns = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("data", "row", "col")
        )
        return sparse.coo_array((data, (rows, columns)), shape=parts[0].shape)


def _jointly(tables: Sequence[Table]) -> Table:
    return reduce(lambda a, b: np.asarray(np.kron(a, b), np.float64), tables)


def _too_large() -> BadInput:
    return BadInput("This is too large to value exactly. Estimate it with: nearsight run")


@kernel
def _sample(
    cumulative: Annotated[Table, reads(np.float64, 2)],
    rows: Integers,
    luck: Annotated[NDArray[np.float64], reads(np.float64, 1)],
) -> Integers:
    found = np.empty(len(rows), np.int64)
    for copy, row in enumerate(rows):
        low, high, mark = 0, cumulative.shape[1] - 1, luck[copy] * cumulative[row, -1]
        while low < high:
            middle = (low + high) >> 1
            low, high = (low, middle) if mark < cumulative[row, middle] else (middle + 1, high)
        found[copy] = low
    return found
