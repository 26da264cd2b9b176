"""A cell is one run of a sweep. Its id is a hash of everything that decides its result."""

import functools
import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from launcher.experiments.planning import make_plan
from launcher.sweeps.grid import Grid, describe
from nearsight.errors import BadInput
from nearsight.settings.named_files import replace_files
from nearsight.settings.toml_files import TomlTable


@dataclass(frozen=True)
class Cell:
    id: str
    varied: TomlTable
    table: TomlTable
    """All settings, with defaults filled in, and with the user's files as paths."""


def plan_cells(grid: Grid) -> list[tuple[TomlTable, Cell | str]]:
    """Each point of the grid with its cell, or with the reason why it cannot run."""
    digest, release = functools.cache(_digest), version("nearsight")
    planned: list[tuple[TomlTable, Cell | str]] = []
    for point in grid.points():
        try:
            table = make_plan(grid.settings_at(point)).experiment.model_dump(exclude_none=True)
        except BadInput as error:
            planned.append((point, str(error)))
        else:
            identity = json.dumps([release, with_paths(table, digest)], sort_keys=True).encode()
            planned.append((point, Cell(hashlib.sha256(identity).hexdigest()[:12], point, table)))
    _refuse_mistakes(grid, planned)
    return planned


def with_paths(table: TomlTable, replace: Callable[[Path], str] = str) -> TomlTable:
    """Plain settings, in which the path of each input file and plug-in has been replaced."""
    return replace_files(table, lambda file: file.spelled(replace(file.path)))


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}/{path.name}"


def _refuse_mistakes(grid: Grid, planned: list[tuple[TomlTable, Cell | str]]) -> None:
    """A grid may have corners that make no sense, but a value that works nowhere is a mistake."""
    errors = [cell for _, cell in planned if isinstance(cell, str)]
    if len(errors) == len(planned):
        raise BadInput(errors[0])
    for choice in (choice for axis in grid.axes for choice in axis if errors):
        cells = [cell for point, cell in planned if choice.items() <= point.items()]
        if not any(isinstance(cell, Cell) for cell in cells):
            raise BadInput(f"No cell can run with {describe(choice)}. {cells[0]}")
