"""Which settings a sweep tries: its [sweep] table, with --vary and --seeds on top."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from launcher.experiments.given import GivenSettings, parse_overrides
from nearsight.errors import BadInput
from nearsight.settings.experiment import Experiment
from nearsight.settings.toml_files import TomlTable
from nearsight.settings.validation import validate

DEFAULT_SEEDS = 10
"""With fewer, intervals are wide, and rest on the seeds' values being normally distributed."""
MAX_CELLS = 10_000
CASES = "cases"

Axis = list[TomlTable]
"""Alternatives, each of which sets one or more dotted keys."""


@dataclass(frozen=True)
class Grid:
    base: GivenSettings
    axes: list[Axis]
    """The last holds the seeds."""
    typed: frozenset[str] = frozenset()
    """Keys that were varied on the command line, whose paths start where that was typed."""
    seed_given: bool = True

    @classmethod
    def read(
        cls, given: GivenSettings, varied: Iterable[str] = (), seeds: int | None = None
    ) -> "Grid":
        table = dict(given.table)
        in_file = table.pop("sweep", {})
        if not isinstance(in_file, dict):
            raise BadInput('sweep should be a table, as in [sweep] "view.distance" = [0, 1].')
        typed = dict(map(_parse_varied, varied))
        if seeds and "seed" in typed:
            raise BadInput("Give either --seeds or --vary seed=..., not both.")
        # As with any other setting, the command line wins over the file.
        lists = {key: each for key, each in _dotted(in_file) if key not in given.overridden}
        lists |= typed
        own_seeds = lists.pop("seed", None)
        seed_given = "seed" in table or not (seeds or own_seeds is None)
        if seeds or own_seeds is None:
            first = validate(Experiment, {"seed": table.get("seed", 0)}).seed
            own_seeds = list(range(first, first + (seeds or DEFAULT_SEEDS)))
        axes = list(itertools.starmap(_axis, (lists | {"seed": own_seeds}).items()))
        _check(axes)
        return cls(replace(given, table=table), axes, frozenset(typed), seed_given)

    @property
    def keys(self) -> list[str]:
        return [key for axis in self.axes for key in _keys(axis)]

    @property
    def learners(self) -> list[Any]:
        """Every name that a cell gives its learner."""
        tables = [self.base.table, *(choice for axis in self.axes for choice in axis)]
        return [name for each in tables for key, name in _dotted(each) if key == "learner.name"]

    def with_first_seed(self, first: int) -> "Grid":
        seeds = [{"seed": first + place} for place in range(len(self.axes[-1]))]
        return replace(self, axes=[*self.axes[:-1], seeds])

    def points(self) -> Iterator[TomlTable]:
        for choices in itertools.product(*self.axes):
            yield {key: value for choice in choices for key, value in choice.items()}

    def settings_at(self, point: TomlTable) -> GivenSettings:
        given = self.base.with_overrides(point)
        return replace(given, overridden=self.base.overridden - set(point) | self.typed)


def _parse_varied(assignment: str) -> tuple[str, list[Any]]:
    key, _, text = (part.strip() for part in assignment.partition("="))
    if not (text and all(key.split("."))):
        raise BadInput(f"--vary {assignment}: write it as KEY=A,B, as in view.distance=0,1,2.")
    whole = parse_overrides([f"{key}={text}"])[key]
    if isinstance(whole, list):
        return key, whole
    return key, [parse_overrides([f"{key}={word}"])[key] for word in text.split(",")]


def _dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML nests a dotted key unless it is quoted. Here both spellings mean the same."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _axis(key: str, values: object) -> Axis:
    if not (isinstance(values, list) and values):
        raise BadInput(f"sweep.{key} = {values!r:.60}: should be a list of one or more values.")
    if key != CASES:
        return [{key: value} for value in values]
    if not all(isinstance(case, dict) for case in values):
        raise BadInput("sweep.cases should be a list of tables, each with some settings.")
    return [dict(_dotted(case)) for case in values]


def _keys(axis: Axis) -> list[str]:
    return list(dict.fromkeys(key for choice in axis for key in choice))


def _check(axes: list[Axis]) -> None:
    if (size := math.prod(map(len, axes))) > MAX_CELLS:
        raise BadInput(f"This sweep has {size:,} cells, and the most is {MAX_CELLS:,}.")
    keys = [key for axis in axes for key in _keys(axis)]
    for key in keys:
        if keys.count(key) > 1:
            raise BadInput(f"{key} is varied twice: take it out of sweep.cases.")
    for axis in axes:
        for index, choice in enumerate(axis):
            if choice in axis[:index]:
                raise BadInput(f"The sweep lists {describe(choice)} twice.")


def describe(settings: TomlTable) -> str:
    return ", ".join(f"{key} = {value}" for key, value in settings.items())
