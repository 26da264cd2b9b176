"""Gymnasium's observations, as state variables."""

import bisect
import functools
import itertools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from environment_server.worlds.petting_zoo.spaces import broken_contract, entry_bounds, spaces
from nearsight.errors import BadInput, RunFailed
from nearsight.limits import MAX_VALUES, MAX_VARIABLES
from nearsight.plugins import FunctionName, find_function
from nearsight.settings.validation import Section
from nearsight.specs import Variable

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


class _Part(NamedTuple):
    """An array within an observation, and the keys that lead to it."""

    keys: tuple[Any, ...]
    space: Any


class Observations:
    """Turns each agent's observation into the state variables that all agents have."""

    def __init__(self, by_agent: Mapping[Any, Any], settings: ObservationSettings) -> None:
        self._observe = find_function(settings.observe) if settings.observe else None
        self._bins = [(int(entry), edges) for entry, edges in (settings.bins or {}).items()]
        self._mask_keys = {agent: _mask_keys(space) for agent, space in by_agent.items()}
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
        entries = np.concatenate(
            [_entries(agent, observation, part) for part in self._parts[agent]]
        )
        if self._bins:
            kept = [entries.item(entry) for entry, _ in self._bins]
            if any(map(math.isnan, kept)):
                raise broken_contract(f"the observation of {agent} holds NaN")
            pairs = zip(self._bins, kept, strict=True)
            return [bisect.bisect(edges, value) for (_, edges), value in pairs]
        shifted: NDArray[Any] = entries - self._lowest[agent]
        return shifted

    def mask(self, agent: object, observation: Any, info: Any) -> Any:
        """The action mask, from the observation or else the info. None if there is none."""
        if keys := self._mask_keys[agent]:
            return _follow(agent, observation, keys)
        holders = (each for each in (observation, info) if isinstance(each, Mapping))
        return next((each[MASK] for each in holders if MASK in each), None)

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


def _mask_keys(space: Any) -> tuple[Any, ...]:
    for key, inner in space.items() if isinstance(space, spaces.Dict) else ():
        if key == MASK or (inner_keys := _mask_keys(inner)):
            return (key,) if key == MASK else (key, *inner_keys)
    return ()


def _follow(agent: object, observation: Any, keys: tuple[Any, ...]) -> Any:
    try:
        return functools.reduce(operator.getitem, keys, observation)
    except (LookupError, TypeError):
        raise broken_contract(f"the observation of {agent} has no part {list(keys)}") from None


def _entries(agent: object, observation: Any, part: _Part) -> NDArray[Any]:
    array, shape = np.asarray(_follow(agent, observation, part.keys)), part.space.shape
    if array.dtype.kind not in "biuf" or not (
        array.shape == shape or array.size == 1 == math.prod(shape)
    ):
        raise broken_contract(
            f"{agent} observed {array!r:.80}, which is not in {part.space!s:.200}"
        )
    return array.ravel()


def _small_integers(agent: object, parts: list[_Part]) -> NDArray[np.int64]:
    if (count := sum(math.prod(part.space.shape) for part in parts)) > MAX_VARIABLES:
        raise BadInput(f"{agent} observes {count} numbers, over {MAX_VARIABLES}. {REMEDY}")
    for _, space in parts:
        if space.dtype.kind not in "iub":
            raise BadInput(f"{agent} observes {space!s:.200}, not whole numbers. {REMEDY}")
        if np.diff(entry_bounds(space)).max() >= MAX_VALUES:
            raise BadInput(f"{agent} observes {space!s:.200}, over {MAX_VALUES} values. {REMEDY}")
    return np.concatenate([entry_bounds(part.space) for part in parts]).astype(np.int64)
