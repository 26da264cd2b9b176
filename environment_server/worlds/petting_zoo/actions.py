"""Gymnasium's action spaces and masks, as numbered or real actions."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from environment_server.worlds.petting_zoo.spaces import broken_contract, entry_bounds, spaces
from nearsight.errors import BadInput, RunFailed
from nearsight.limits import MAX_ACTIONS
from nearsight.specs import Variable


def actions_of(agent: object, space: Any) -> "Choices | RealNumbers":
    if isinstance(space, spaces.Box) and space.dtype.kind == "f":
        return RealNumbers(agent, space)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary | spaces.Box):
        return Choices(agent, space)
    raise BadInput(
        f"{agent} acts in {space}. Only Discrete, MultiDiscrete, MultiBinary and Box will do."
    )


class RealNumbers:
    def __init__(self, agent: object, space: Any) -> None:
        if len(bounds := entry_bounds(space)) > MAX_ACTIONS:
            raise BadInput(f"{agent} acts with {len(bounds)} numbers, over {MAX_ACTIONS}.")
        self.layout = tuple(Variable.real(f"action_{n}", *each) for n, each in enumerate(bounds))
        self._agent, self._space = agent, space

    def value(self, action: list[float]) -> Any:
        """Rounding to single precision can pass a bound of higher precision."""
        numbers = np.array(action[: len(self.layout)], self._space.dtype).reshape(self._space.shape)
        return numbers.clip(self._space.low, self._space.high, out=numbers)

    def allowed(self, mask: Any) -> NDArray[np.bool_]:
        raise broken_contract(f"{self._agent} has an action mask, but its actions are real numbers")


class Choices:
    """One agent's actions. Each combination in a MultiDiscrete space counts as one."""

    def __init__(self, agent: object, space: Any) -> None:
        ranges = [range(int(low), int(high) + 1) for low, high in entry_bounds(space)]
        if (count := math.prod(each.stop - each.start for each in ranges)) > MAX_ACTIONS:
            raise BadInput(f"{agent} has {count} actions, and the most is {MAX_ACTIONS}.")
        combinations = list(itertools.product(*ranges))
        self.layout = tuple(" ".join(map(str, each)) for each in combinations)
        self._values = np.array(combinations, space.dtype).reshape(count, *space.shape)
        self._agent, self._space, self._sizes = agent, space, list(map(len, ranges))

    def value(self, action: int | list[float]) -> Any:
        """A new object each time, since environments may change the action that they are given."""
        return self._values[int(action[0]) if isinstance(action, list) else action].copy()

    def allowed(self, mask: Any) -> NDArray[np.bool_]:
        """A MultiDiscrete mask has a part for each entry: in nested tuples, or end to end."""
        parts = self._parts(mask)
        if list(map(np.shape, parts)) != [(size,) for size in self._sizes]:
            raise self._bad_mask(mask, "does not have one entry for each action")
        if not all(((part == 0) | (part == 1)).all() for part in parts):
            raise self._bad_mask(mask, "holds something other than 0 and 1")
        flags = [part.astype(np.bool_) for part in parts]
        if any(part.any() for part in flags):  # To Gymnasium, an empty part means its first value.
            flags = [part if part.any() else np.arange(len(part)) == 0 for part in flags]
        allowed: NDArray[np.bool_] = functools.reduce(np.logical_and.outer, flags).ravel()
        return allowed

    def _parts(self, mask: Any) -> list[NDArray[Any]]:
        # A list of equal rows could also be a board.
        if isinstance(mask, tuple) or (isinstance(mask, list) and len(set(map(np.size, mask))) > 1):
            parts = list(_leaves(mask))
            return parts if len(parts) > 1 else self._parts(parts[0])
        array = np.asarray(mask)
        if array.shape == (sum(self._sizes),):
            return np.split(array, np.cumsum(self._sizes)[:-1])
        if list(array.shape) == self._sizes:
            raise self._bad_mask(mask, "looks like a board, with an entry for each combination")
        return list(array) if array.ndim == 2 else [array]

    def _bad_mask(self, mask: Any, fault: str) -> RunFailed:
        shown = " ".join(repr(mask).split())
        return broken_contract(
            f"the action mask of {self._agent}, {shown:.80}, {fault}. For {self._space}, give an "
            "array of 0 and 1 for each entry of the action, in a tuple if there are several"
        )


def _leaves(nested: Any) -> Iterator[NDArray[Any]]:
    if np.isscalar(nested) or not len(nested) or np.isscalar(nested[0]):
        yield np.asarray(nested)
    else:
        for inner in nested:
            yield from _leaves(inner)
