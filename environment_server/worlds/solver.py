"""The exact optimum of a world when one controller sees everything: factored value iteration.

The joint transition matrix is never built. Once every agent's signal is fixed, agents move
independently, so the expected next value can be contracted one agent at a time. A depth-first
walk over the signals shares each partial contraction among all that follow from it.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearsight.errors import BadInput
from nearsight.world import Layout, LocalModel, World

Values = NDArray[np.float64]

MOST_STATES = 5_000_000
MOST_WORK = 5e9
"""Numbers read in one sweep. A ring of 7 machines needs 2e9."""
CALL_OVERHEAD = 20_000
PRECISION = 1e-8


class Options(NamedTuple):
    """The distinct things that can happen to one agent, given all the signals."""

    transitions: Values  # [option, next state]
    rewards: Values  # [option]
    choices: NDArray[np.intp]  # [state with this signal, action] -> option


class Solver:
    def __init__(self, world: World) -> None:
        models = world.model()
        if models is None:
            raise BadInput(f"{type(world).__name__} has no exact model, so it cannot be solved.")
        self._models, self._layout = models, world.layout
        self._shape = [len(model.start) for model in models]
        if math.prod(self._shape) > MOST_STATES:
            raise self._too_large()
        self._states_with = [_states_by_signal(model) for model in models]
        self._order, self._newly_fixed = _contraction_order(models)
        self._options = functools.cache(self._find_options)
        self.work = self._estimate_work()
        if self.work > MOST_WORK:
            raise self._too_large()

    def _too_large(self) -> BadInput:
        return BadInput(
            f"This world is too large to solve exactly: {len(self._models)} agents and about "
            f"10^{sum(map(math.log10, self._shape)):.0f} states. The solver takes up to "
            f"{MOST_STATES:,} states, and fewer if the agents are densely linked."
        )

    def optimum(self) -> float:
        discount, values = self._layout.discount, np.zeros(self._shape)
        for sweeps in itertools.count(1):
            improved = np.empty_like(values)
            future = np.ascontiguousarray(discount * values.transpose(self._order))
            self._sweep(future, {}, [], improved)
            low, high = still_to_come(improved - values, self._layout, sweeps)
            values = improved
            if high - low < PRECISION:
                break
        for model in reversed(self._models):
            values = values @ model.start
        return float(values + (low + high) / 2)

    def _sweep(
        self, future: Values, signals: dict[int, int], done: list[Options], improved: Values
    ) -> None:
        """Take the expectation of `future` over the next states of one more agent.

        Each agent in `done` has had its axis of next states replaced by an axis of its options.
        """
        if len(done) == len(self._order):
            self._maximise(future, signals, done, improved)
            return
        agent, fixing = self._order[len(done)], self._newly_fixed[len(done)]
        for fixed in itertools.product(*(self._states_with[each] for each in fixing)):
            signals.update(zip(fixing, fixed, strict=True))
            parents = tuple(signals[parent] for parent in self._models[agent].parents)
            options = self._options(agent, signals[agent], parents)
            contracted = future.reshape(self._shape[agent], -1).T @ options.transitions.T
            self._sweep(contracted, signals, [*done, options], improved)

    def _maximise(
        self, values: Values, signals: dict[int, int], done: list[Options], improved: Values
    ) -> None:
        # The team's reward is a sum, so each agent's action can be maximised out in turn.
        for options in done:
            values = values.reshape(len(options.rewards), -1) + options.rewards[:, None]
            values = values[options.choices].max(axis=1).T
        states = [self._states_with[agent][signals[agent]] for agent in self._order]
        improved.transpose(self._order)[np.ix_(*states)] = values.reshape(list(map(len, states)))

    def _find_options(self, agent: int, signal: int, parents: tuple[int, ...]) -> Options:
        states, actions = self._states_with[agent][signal], len(self._layout.actions[agent])
        rule = self._models[agent].rule
        outcomes = [
            np.append(*rule(state, action, parents))
            for state in states
            for action in range(actions)
        ]
        distinct, choices = np.unique(outcomes, axis=0, return_inverse=True)
        rewards = distinct[:, -1] / len(self._models)
        return Options(distinct[:, :-1], rewards, choices.reshape(len(states), actions))

    def _estimate_work(self) -> float:
        branches, size, work = 1, float(math.prod(self._shape)), 0.0
        for agent, fixing in zip(self._order, self._newly_fixed, strict=True):
            branches *= math.prod(len(self._states_with[each]) for each in fixing)
            work += branches * (size + CALL_OVERHEAD)
            parents = tuple(min(self._states_with[each]) for each in self._models[agent].parents)
            options = self._options(agent, min(self._states_with[agent]), parents)
            size *= len(options.rewards) / self._shape[agent]
        return work + branches * len(self._order) * CALL_OVERHEAD


def still_to_come(change: Values, layout: Layout, sweeps: int) -> tuple[float, float]:
    """MacQueen's bounds on what further sweeps of value iteration would add.

    Each moves every value by a discounted amount between the least and the most that the last did.
    """
    discount, left = layout.discount, (layout.horizon or math.inf) - sweeps
    weight = discount * (1 - discount**left) / (1 - discount) if discount < 1 else left
    return weight * float(change.min()), weight * float(change.max())


def _states_by_signal(model: LocalModel) -> dict[int, list[int]]:
    states: dict[int, list[int]] = {}
    for state, signal in enumerate(model.signals):
        states.setdefault(signal, []).append(state)
    return states


def _contraction_order(models: Sequence[LocalModel]) -> tuple[list[int], list[list[int]]]:
    """Take next whichever agent needs the fewest signals that are not yet fixed."""
    needs = {agent: {agent, *model.parents} for agent, model in enumerate(models)}
    order, newly_fixed = [], []
    while needs:
        agent = min(needs, key=lambda each: len(needs[each]))
        fixing = needs.pop(agent)
        needs = {each: needed - fixing for each, needed in needs.items()}
        order.append(agent)
        newly_fixed.append(sorted(fixing))
    return order, newly_fixed
