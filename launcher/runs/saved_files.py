"""Finds the inputs and plug-ins that a run's settings name."""

from collections.abc import Callable
from typing import Any

from launcher.runs.manifest import KeptCode, Manifest
from nearsight.run_folder import RunFolder
from nearsight.settings.dotted import replace_leaves
from nearsight.settings.named_files import NamedFile, replace_files
from nearsight.settings.toml_files import TomlTable


def with_saved_files(
    run: RunFolder, replacement: Callable[[NamedFile, KeptCode | None], Any]
) -> TomlTable:
    """The run's settings, with another value for each file. Copied plug-ins come with a record."""
    folder = run.folder.absolute()
    kept_at = {folder / name: kept for name, kept in Manifest.read(run).code.items()}

    def as_path(key: str, value: Any) -> Any:
        is_input = isinstance(value, str) and value.rpartition("/")[0] == f"inputs/{key}"
        return folder / value if is_input else value

    table = replace_leaves(run.settings, as_path)
    return replace_files(table, lambda file: replacement(file, kept_at.get(file.path)), folder)


def original_names(run: RunFolder) -> dict[str, str]:
    """The names of the world and the learner, as the run was first given them."""
    table = with_saved_files(
        run, lambda file, kept: file.spelled(kept.origin if kept else file.path)
    )
    return {section: table[section]["name"] for section in ("world", "learner")}
