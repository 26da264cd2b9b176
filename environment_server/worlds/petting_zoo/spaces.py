"""Gymnasium's spaces in Nearsight's terms: numbered actions, and small whole-number variables."""

import bisect
import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from nearsight.errors import BadInput, RunFailed
from nearsight.limits import MAX_ACTIONS, MAX_VALUES, MAX_VARIABLES
from nearsight.plugins import FunctionName, find_function
from nearsight.settings.validation import Section
from nearsight.specs import Variable

try:
    from gymnasium import spaces
except ModuleNotFoundError:
    raise BadInput("This world needs PettingZoo: pip install 'nearsight[pettingzoo]'") from None

MASK = "action_mask"
REMEDY = "Choose entries and their edges with world.bins, or convert it with world.observe."

Edges = Annotated[list[float], Field(min_length=1, max_length=MAX_VALUES - 1)]


class ObservationSettings(Section):
    observe: FunctionName | None = None
    variables: dict[str, Annotated[int, Field(ge=1, le=MAX_VALUES)]] | None = None
    bins: dict[str, Edges] | None = None

    @model_validator(mode="after")
    def _one_way_to_observe(self) -> Self:
        if bool(self.observe) != bool(self.variables):
            raise ValueError("observe and variables go together")
        if self.observe and self.bins:
            raise ValueError("give either observe or bins, not both")
        for entry, edges in (self.bins or {}).items():
            if not entry.isdecimal() or edges != sorted(set(edges)):
                raise ValueError(f"bins.{entry} should be an entry's number, with rising edges")
        return self


class Choices:
    """One agent's actions. Each combination in a MultiDiscrete space counts as one."""

    def __init__(self, agent: object, space: Any) -> None:
        if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            raise BadInput(f"{agent} acts in {space}. Only Discrete and MultiDiscrete will do.")
        ranges = [range(int(low), int(high) + 1) for low, high in _bounds(space)]
        if (count := math.prod(map(len, ranges))) > MAX_ACTIONS:
            raise BadInput(f"{agent} has {count} actions, and the most is {MAX_ACTIONS}.")
        combinations = list(itertools.product(*ranges))
        self.names = tuple(" ".join(map(str, each)) for each in combinations)
        self.values = list(np.array(combinations, space.dtype).reshape(count, *space.shape))
        self._splits = np.cumsum([len(each) for each in ranges])[:-1]

    def allowed(self, mask: Any) -> NDArray[np.bool_]:
        """A MultiDiscrete mask has a part for each entry, apart or end to end."""
        if mask is None:
            return np.ones(len(self.values), np.bool_)
        if len(self._splits):
            parts = np.split(np.hstack(mask), self._splits)
            mask = functools.reduce(np.logical_and.outer, parts).ravel()
        if len(mask) != len(self.values):
            raise RunFailed(f"An action mask covers {len(mask)} of {len(self.values)} actions.")
        return np.asarray(mask, np.bool_)


class _Part(NamedTuple):
    """An array within an observation, and the keys that lead to it."""

    keys: tuple[Any, ...]
    space: Any


class Observations:
    """Turns each agent's observation into the state variables that all agents have."""

    def __init__(self, by_agent: Mapping[Any, Any], settings: ObservationSettings) -> None:
        self._observe = find_function(settings.observe) if settings.observe else None
        self._bins = [(int(entry), edges) for entry, edges in (settings.bins or {}).items()]
        if settings.variables:
            self.variables = [Variable(*each) for each in settings.variables.items()]
            return
        self._parts = {agent: list(_parts(agent, space)) for agent, space in by_agent.items()}
        if self._bins:
            self._check_entries_exist()
            sizes = {entry: len(edges) + 1 for entry, edges in self._bins}
        else:
            bounds = {agent: _small_integers(agent, each) for agent, each in self._parts.items()}
            self._lowest = {agent: each[:, 0] for agent, each in bounds.items()}
            counts = [(each[:, 1] - each[:, 0] + 1).tolist() for each in bounds.values()]
            sizes = dict(enumerate(map(max, itertools.zip_longest(*counts, fillvalue=1))))
        self.variables = [Variable(f"entry_{entry}", size) for entry, size in sizes.items()]

    def read(self, agent: object, observation: Any) -> Sequence[Any] | NDArray[Any]:
        """The variables' values. An agent with a shorter observation gives only the first few."""
        if self._observe:
            values = np.ravel(self._observe(observation))
            if len(values) != len(self.variables):
                raise RunFailed(
                    f"world.observe gave {agent} {len(values)} values, "
                    f"and world.variables names {len(self.variables)}."
                )
            return values
        arrays = [np.ravel(_follow(observation, part.keys)) for part in self._parts[agent]]
        entries = np.concatenate(arrays)
        if self._bins:
            return [bisect.bisect(edges, entries.item(entry)) for entry, edges in self._bins]
        shifted: NDArray[Any] = entries - self._lowest[agent]
        return shifted

    def _check_entries_exist(self) -> None:
        last = max(entry for entry, _ in self._bins)
        for agent, parts in self._parts.items():
            if last >= (count := sum(math.prod(part.space.shape) for part in parts)):
                raise BadInput(f"world.bins.{last}: {agent} has only entries 0 to {count - 1}.")


def _parts(agent: object, space: Any, keys: tuple[Any, ...] = ()) -> Iterator[_Part]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        inner = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, each in inner:
            if key != MASK:
                yield from _parts(agent, each, (*keys, key))
    elif space.shape is None:
        raise BadInput(f"{agent} observes {space}. Convert it with world.observe.")
    else:
        yield _Part(keys, space)


def _follow(observation: Any, keys: tuple[Any, ...]) -> Any:
    for key in keys:
        observation = observation[key]
    return observation


def _small_integers(agent: object, parts: list[_Part]) -> NDArray[np.int64]:
    if (count := sum(math.prod(part.space.shape) for part in parts)) > MAX_VARIABLES:
        raise BadInput(f"{agent} observes {count} numbers, over {MAX_VARIABLES}. {REMEDY}")
    for _, space in parts:
        if space.dtype.kind not in "iub":
            raise BadInput(f"{agent} observes {space!s:.200}, not whole numbers. {REMEDY}")
        if np.diff(_bounds(space)).max() >= MAX_VALUES:
            raise BadInput(f"{agent} observes {space!s:.200}, over {MAX_VALUES} values. {REMEDY}")
    return np.concatenate([_bounds(part.space) for part in parts]).astype(np.int64)


def _bounds(space: Any) -> NDArray[np.float64]:
    """The lowest and highest value of each entry, as [entry, 2]."""
    if isinstance(space, spaces.Box):
        low, high = space.low, space.high
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape), np.ones(space.shape)
    else:
        count = space.n if isinstance(space, spaces.Discrete) else space.nvec
        low, high = space.start, space.start + count - 1
    return np.stack([np.ravel(low), np.ravel(high)], axis=1).astype(np.float64)
