"""The layout of a run folder, and reading one. docs/run-folder.md describes it."""

import json
import os
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from nearsight.errors import BadInput

if TYPE_CHECKING:
    from pandas import DataFrame

FORMAT = 1


class RunFolder:
    """A run folder, finished or not."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self.manifest_file = self.folder / "run.json"
        self.settings_file = self.folder / "experiment.toml"
        self.summary_file = self.folder / "summary.json"
        self.curve_file = self.folder / "curve.csv"
        self.checkpoints_folder = self.folder / "checkpoints"
        self.inputs_folder = self.folder / "inputs"
        self.trace_folder = self.folder / "trace"
        self.logs_folder = self.folder / "logs"

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> Self:
        """Raise BadInput if this is not a run folder that this version can read."""
        run = cls(folder)
        _ = run.manifest
        return run

    def __repr__(self) -> str:
        return f"nearsight.open_run({str(self.folder)!r})"

    @property
    def manifest(self) -> dict[str, Any]:
        if not self.manifest_file.is_file():
            raise BadInput(f"{self.folder} is not a run folder: it has no run.json.")
        manifest = _read_json(self.manifest_file)
        if manifest.get("format") != FORMAT:
            raise BadInput(
                f"{self.folder} has format {manifest.get('format')}, and this version of "
                f"Nearsight reads format {FORMAT}. Upgrade Nearsight."
            )
        return manifest

    @property
    def summary(self) -> dict[str, Any]:
        if not self.summary_file.is_file():
            raise BadInput(f"{self.folder} is not finished. Go on with: nearsight resume")
        return _read_json(self.summary_file)

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting, with the defaults filled in."""
        return tomllib.loads(self.settings_file.read_text(encoding="utf-8"))

    @property
    def curve(self) -> "DataFrame":
        """The learning curve: steps, seconds, distance and training_return."""
        import pandas as pd

        _ = self.summary  # The curve is written with it.
        return pd.read_csv(self.curve_file)

    def trace(self, table: str = "messages") -> "DataFrame":
        """One table of the trace: messages, truth, views or letters."""
        from nearsight.settings.validation import suggest
        from nearsight.trace.frames import TABLES, contents_frame
        from nearsight.trace.sql import connect

        if table in TABLES:
            return contents_frame(self.trace_folder, table)
        if table != "messages":
            raise BadInput(f"There is no table {table!r}. {suggest(table, ['messages', *TABLES])}")
        with connect(self.trace_folder) as database:
            return database.table(table).df()


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise BadInput(f"Cannot read {path}: {error}") from None
