"""Runs a world for one episode: checks what it returns, and masks what has finished."""

from collections.abc import Callable
from typing import Annotated, Any

import numba
import numpy as np
from numpy.typing import NDArray

from environment_server import watchdog
from nearsight.bitpack import all_below
from nearsight.errors import BadInput, RunFailed
from nearsight.kernels import BLOCK, kernel, writes
from nearsight.plugins import failure
from nearsight.protocol.rows import Ranges
from nearsight.specs import state_dtype
from nearsight.view import AnyStates
from nearsight.world import Rewards, State, World

Mask = NDArray[np.bool_]


class WorldGuard:
    def __init__(
        self, world: World, copies: int, seed: int, first_evaluated: int | None = None
    ) -> None:
        self._world, self._layout = world, world.layout
        self._shape = len(world.layout.agents), copies
        self._sizes = np.array([variable.size for variable in world.layout.variables])
        self._dtype = state_dtype(world.layout.variables)
        self._ranges = Ranges(world.layout.variables)
        self._rng = np.random.default_rng(seed)
        self._tick = 0
        self._macro_actions = world.layout.macro_actions
        self.finished: Mask | None = None
        """Who has terminated or been truncated."""
        self.just_truncated: Mask | None = None
        """Who was truncated on this tick, with no macro-action left unfinished."""
        if first_evaluated is None:
            first = self._call(watchdog.RESET, world.reset, copies, self._rng)
        else:
            episodes = range(first_evaluated, first_evaluated + copies)
            first = self._call(watchdog.RESET, world.reset_to_evaluate, episodes, self._rng)
        self.state: State = self._checked(first, None)

    @property
    def over(self) -> bool:
        return self.finished is not None and bool(self.finished.all())

    def step(self, actions: NDArray[Any], returns: NDArray[np.float64]) -> Rewards:
        """Advance one tick, and add the team's discounted mean reward to `returns`."""
        result = self._call(watchdog.STEP, self._world.step, self.state, actions, self._rng)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise self._fault(f"a {type(result).__name__} where (State, rewards) is needed")
        state, given = result
        whole = getattr(given, "dtype", None) in (np.uint8, np.bool_)
        rewards = self._array("rewards", given, np.uint8 if whole else np.float32, self._shape)
        if not _all_within(rewards, *self._layout.reward_range):
            raise self._fault(
                f"rewards from {rewards.min()} to {rewards.max()}, "
                f"outside its reward_range of {self._layout.reward_range}"
            )
        if self.finished is not None:
            rewards = rewards * ~self.finished
        _add_mean(returns, rewards, self._layout.discount**self._tick)
        self._tick += 1
        self.state = self._checked(state, self.state.terminated)
        return rewards

    def results(self) -> dict[str, NDArray[np.float64]]:
        figures = {}
        for name, given in self.state.results.items():
            figures[name] = self._array(f"the result {name}", given, np.float64, self._shape[1:])
            if not np.isfinite(figures[name]).all():
                raise self._fault(f"no finite value for the result {name} by the episode's end")
        return figures

    def _call(self, call: int, method: Callable[..., Any], *arguments: object) -> Any:
        watchdog.mark(call)
        try:
            return method(*arguments)
        except (BadInput, RunFailed):
            raise
        except (Exception, SystemExit) as error:
            name = type(self._world).__name__
            raise failure(f"On tick {self._tick}, the world {name} failed.", error) from error
        finally:
            watchdog.mark(watchdog.NO_CALL)

    def _checked(self, state: State, terminated: Mask | None) -> State:
        if not isinstance(state, State):
            raise self._fault(f"a {type(state).__name__} where a State is needed")
        variables = self._variables(np.asarray(state.variables))
        horizon = np.ones(self._shape, np.bool_) if self._tick == self._layout.horizon else None
        unmasked = state.allowed is state.deciding is state.terminated is state.truncated is None
        if variables is state.variables and unmasked and horizon is self.finished is None:
            return state

        running = True if self.finished is None else ~self.finished
        ended = _either(horizon, self._mask("terminated", state.terminated))
        terminated = _either(terminated, None if ended is None else ended & running)
        truncated = self._mask("truncated", state.truncated)
        self.finished = _either(self.finished, _either(terminated, truncated))
        deciding = self._mask("deciding", state.deciding)
        self._note_time_limits(deciding, None if truncated is None else truncated & running)
        if self.finished is not None:
            deciding = ~self.finished if deciding is None else deciding & ~self.finished
        allowed = None if state.allowed is None else self._allowed(state.allowed, deciding)
        masks = allowed, deciding, terminated, truncated
        return State(variables, state.hidden, *masks, state.events, state.results)

    def _note_time_limits(self, deciding: Mask | None, just_truncated: Mask | None) -> None:
        """A truncated agent that is not deciding is in a macro-action only if the world has any."""
        if deciding is not None and self._tick and not self._macro_actions:
            paused = ~deciding if self.state.deciding is None else ~deciding & self.state.deciding
            still_going = True if self.finished is None else ~self.finished
            self._macro_actions = bool((paused & still_going).any())
        self.just_truncated = just_truncated
        if self._macro_actions and just_truncated is not None and deciding is not None:
            self.just_truncated = just_truncated & deciding

    def _allowed(self, given: Mask, deciding: Mask | None) -> Mask:
        counts = np.fromiter(map(len, self._layout.actions), np.int64)
        shape = self._shape[0], int(counts.max()), self._shape[1]
        exists = (np.arange(shape[1]) < counts[:, None])[..., None]
        allowed: Mask = self._array("allowed", given, np.bool_, shape) & exists
        stuck = ~allowed.any(axis=1)
        if (stuck if deciding is None else stuck & deciding).any():
            raise self._fault("an agent that must choose but is allowed no action")
        if self.finished is not None:  # To agents, an empty mask means a wait, not the end.
            allowed |= (stuck & self.finished)[:, None] & exists
        return allowed

    def _mask(self, name: str, given: Mask | None) -> Mask | None:
        return None if given is None else self._array(name, given, np.bool_, self._shape)

    def _variables(self, given: AnyStates) -> AnyStates:
        shape = self._shape[0], len(self._sizes), self._shape[1]
        owned: Mask | bool = True
        if self._layout.own_variables:
            owned = self._layout.has_variable[..., None]
            given = np.where(owned, self._array("variables", given, given.dtype, shape), 0)
        variables = self._array("variables", given, self._dtype, shape)
        if self._dtype.kind == "f":
            fault = self._ranges.fault(variables, owned)
        else:
            survived_cast = given.dtype == self._dtype or np.array_equal(variables, given)
            valid = survived_cast and all_below(variables.reshape(-1, shape[2]), self._sizes)
            fault = None if valid else self._ranges.fault(given)
        if fault:
            raise self._fault(fault)
        return variables

    def _array(self, name: str, given: Any, dtype: Any, shape: tuple[int, ...]) -> NDArray[Any]:
        array = np.asarray(given).astype(dtype, order="C", copy=False)
        if array.shape != shape:
            raise self._fault(f"{name} with shape {array.shape} where {shape} is needed")
        return array

    def _fault(self, what: str) -> RunFailed:
        return RunFailed(f"On tick {self._tick}, {type(self._world).__name__} returned {what}.")


def _either(one: Mask | None, other: Mask | None) -> Mask | None:
    return other if one is None else one if other is None else one | other


@kernel
def _all_within(rewards: Rewards, low: float, high: float) -> bool:
    flat, within = rewards.ravel(), True
    if rewards.itemsize == 1:  # Only the extremes need to become floats.
        lowest, highest = flat[0], flat[0]
        for place in range(len(flat)):
            lowest, highest = min(lowest, flat[place]), max(highest, flat[place])
        return bool(low <= lowest and highest <= high)
    for place in range(len(flat)):
        within &= bool((low <= np.float32(flat[place])) & (np.float32(flat[place]) <= high))
    return within


@kernel
def _add_mean(
    returns: Annotated[NDArray[np.float64], writes(np.float64, 1)],
    rewards: Rewards,
    weight: Annotated[float, numba.float64],
) -> None:
    agents, copies = rewards.shape
    for start in range(0, copies, BLOCK):
        totals = returns[start : start + BLOCK]
        team = np.zeros(len(totals), np.float32)
        for agent in range(agents):
            reward = rewards[agent, start:]
            for copy in range(len(team)):
                team[copy] += np.float32(reward[copy])
        for copy in range(len(team)):
            totals[copy] += team[copy] * (weight / agents)
