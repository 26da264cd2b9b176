"""Gymnasium's observations, as state variables."""

import bisect
import functools
import itertools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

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
    variables: dict[str, Annotated[int, Field(ge=1, le=MAX_VALUES)] | Literal["real"]] | None = None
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
    """Turns each agent's observation into state variables."""

    def __init__(self, by_agent: Mapping[Any, Any], settings: ObservationSettings) -> None:
        self._observe = find_function(settings.observe) if settings.observe else None
        self._bins = [(int(entry), edges) for entry, edges in (settings.bins or {}).items()]
        self._lowest: dict[Any, NDArray[np.float64]] = {}
        self._mask_keys = {agent: _mask_keys(space) for agent, space in by_agent.items()}
        if not settings.variables:
            self._parts = {agent: list(_parts(agent, space)) for agent, space in by_agent.items()}
        if settings.variables:
            sizes = settings.variables
        elif self._bins:
            self._check_entries_exist()
            sizes = {f"entry_{entry}": len(edges) + 1 for entry, edges in self._bins}
        else:
            sizes = self._pass_through()
        self.variables = [
            Variable.real(name) if size == "real" else Variable(name, size)
            for name, size in sizes.items()
        ]
        self.counts = [len(self._lowest.get(agent, sizes)) for agent in by_agent]
        """How many of the variables each agent has: always the first ones."""

    def _pass_through(self) -> dict[str, int | Literal["real"]]:
        """An entry is whole, and counted from 0, only if it has few values for every agent."""
        bounds = {agent: _whole_bounds(agent, each) for agent, each in self._parts.items()}
        counts = (each[:, 1] - each[:, 0] + 1 for each in bounds.values())
        sizes = np.array(list(map(max, itertools.zip_longest(*counts, fillvalue=1))))
        whole = sizes <= MAX_VALUES
        for agent, each in bounds.items():
            self._lowest[agent] = np.where(whole[: len(each)], each[:, 0], 0)
        return {f"entry_{n}": int(size) if whole[n] else "real" for n, size in enumerate(sizes)}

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


def _whole_bounds(agent: object, parts: list[_Part]) -> NDArray[np.float64]:
    """Real entries get no bounds, since environments often pass those that they declare."""
    if (count := sum(math.prod(part.space.shape) for part in parts)) > MAX_VARIABLES:
        raise BadInput(f"{agent} observes {count} numbers, over {MAX_VARIABLES}. {REMEDY}")
    return np.concatenate(
        [
            np.where(space.dtype.kind == "f", [-np.inf, np.inf], entry_bounds(space))
            for _, space in parts
        ]
    )
