"""Finds the files that checked settings name: data files, and the files of plug-ins."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from nearsight.settings.dotted import replace_leaves
from nearsight.settings.toml_files import TomlTable


class NamedFile(NamedTuple):
    key: str
    """The setting's dotted key. An item of a list goes by its index."""
    path: Path
    member: str | None = None
    """What a plug-in's name takes from the file. None for a data file."""

    def spelled(self, path: object) -> str:
        """The setting's value if the file were at `path`."""
        return f"{path}:{self.member}" if self.member else str(path)


def replace_files(
    table: TomlTable, replacement: Callable[[NamedFile], Any], within: Path = Path()
) -> TomlTable:
    """A copy of an experiment's settings, with another value wherever one names a file.

    Checked settings name plug-ins by their full paths, and a run folder by paths `within` it.
    """

    def replaced(key: str, value: Any) -> Any:
        if isinstance(value, Path):
            return replacement(NamedFile(key, value))
        source, _, member = value.rpartition(":") if isinstance(value, str) else ("", "", "")
        relative_to_a_run = within != Path() and source.startswith("code/")
        if source.endswith(".py") and (relative_to_a_run or Path(source).is_absolute()):
            return replacement(NamedFile(key, within / source, member))
        return value

    return replace_leaves(table, replaced)


def named_files(table: TomlTable) -> list[NamedFile]:
    found: list[NamedFile] = []
    replace_files(table, found.append)
    return found
