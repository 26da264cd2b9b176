"""A cell is one run of a sweep. Its id is a hash of everything that decides its result."""

import contextlib
import functools
import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from launcher.experiments.inspector import IN_THIS_PROCESS, Inspector
from launcher.experiments.planning import make_plan
from launcher.runs.writer import own_packages_in
from launcher.sweeps.grid import Grid, describe
from nearsight.errors import BadInput
from nearsight.plugin_code import Code, code_of_file
from nearsight.settings.named_files import NamedFile, named_files, replace_files
from nearsight.settings.toml_files import TomlTable


@dataclass(frozen=True)
class Cell:
    id: str
    varied: TomlTable
    table: TomlTable
    """All settings, with defaults filled in, and with the user's files as paths."""
    widened: TomlTable

    def order(self, file_name: Callable[[NamedFile], str]) -> TomlTable:
        """The cell as plain data for a worker, which knows each file by `file_name`."""
        provenance = {
            "files": [each.key for each in named_files(self.table)],
            "widened": self.widened,
        }
        return {"table": replace_files(self.table, file_name), "provenance": provenance}


def plan_cells(
    grid: Grid, inspector: Inspector = IN_THIS_PROCESS
) -> list[tuple[TomlTable, Cell | str]]:
    """Each point of the grid with its cell, or with the reason why it cannot run."""
    digest, release = functools.cache(by_contents), version("nearsight")
    planned: list[tuple[TomlTable, Cell | str]] = []
    for point in grid.points():
        try:
            with contextlib.closing(make_plan(grid.settings_at(point), inspector)) as plan:
                table = plan.experiment.model_dump(exclude_none=True)
        except BadInput as error:
            planned.append((point, str(error)))
        else:
            packages = [code.digest for code in own_packages_in(table).values()]
            parts = [release, replace_files(table, digest), packages]
            identity = json.dumps(parts, sort_keys=True, default=str).encode()
            cell_id = hashlib.sha256(identity).hexdigest()[:12]
            planned.append((point, Cell(cell_id, point, table, dict(plan.widened))))
    _refuse_mistakes(grid, planned)
    return planned


def contents(file: NamedFile) -> Code:
    """A data file, or a plug-in with the modules that it imports from beside it."""
    if file.member:
        return code_of_file(file.path)
    return Code(file.path.parent, {Path(file.path.name): file.path.read_bytes()})


def by_contents(file: NamedFile) -> str:
    """The setting, with the file's folder replaced by a hash of what it holds."""
    digest = hashlib.sha256()
    for content in contents(file).files.values():
        digest.update(hashlib.sha256(content).digest())
    return file.spelled(f"{digest.hexdigest()[:32]}/{file.path.name}")


def _refuse_mistakes(grid: Grid, planned: list[tuple[TomlTable, Cell | str]]) -> None:
    """A grid may have corners that make no sense, but a value that works nowhere is a mistake."""
    errors = [cell for _, cell in planned if isinstance(cell, str)]
    if len(errors) == len(planned):
        raise BadInput(errors[0])
    for choice in (choice for axis in grid.axes for choice in axis if errors):
        cells = [cell for point, cell in planned if choice.items() <= point.items()]
        if not any(isinstance(cell, Cell) for cell in cells):
            raise BadInput(f"No cell can run with {describe(choice)}. {cells[0]}")
