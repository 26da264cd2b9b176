"""The layout of a run folder, and reading one. docs/run-folder.md describes it."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from nearsight.errors import BadInput

if TYPE_CHECKING:
    from pandas import DataFrame

FORMAT = 2
"""Format 1 lacks `code/`. It ran as `search.narrow = false` and `world.literal = true` do."""
SUMMARY_KEYS = "value value_ci95 distance world learner seed agents steps digest checkpoint"
LOGGED_COLUMNS = "steps", "name", "mean", "lowest", "highest"
LAST_SETTING = "cluster", "memory_mb"


class RunFolder:
    """A run folder, finished or not."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self.manifest_file = self.folder / "run.json"
        self.settings_file = self.folder / "experiment.toml"
        self.summary_file = self.folder / "summary.json"
        self.curve_file = self.folder / "curve.csv"
        self.logged_file = self.folder / "logged.csv"
        self.needs_file = self.folder / "needs.csv"
        self.explanation_file = self.folder / "explanation.json"
        self.checkpoints_folder = self.folder / "checkpoints"
        self.inputs_folder = self.folder / "inputs"
        self.code_folder = self.folder / "code"
        self.trace_folder = self.folder / "trace"
        self.logs_folder = self.folder / "logs"
        self.status_file = self.logs_folder / "status.json"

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
        if "format" not in manifest:
            raise BadInput(f"{self.manifest_file} is damaged: it has no key 'format'.")
        if manifest["format"] not in range(1, FORMAT + 1):
            raise BadInput(
                f"{self.folder} has format {manifest.get('format')}, and this version of "
                f"Nearsight reads formats up to {FORMAT}. Upgrade Nearsight."
            )
        return manifest

    @property
    def summary(self) -> dict[str, Any]:
        if not self.summary_file.is_file():
            raise BadInput(f"{self.folder} is not finished. Go on with: nearsight resume")
        try:
            summary = _read_json(self.summary_file)
            for key in (key for key in SUMMARY_KEYS.split() if key not in summary):
                raise BadInput(f"{self.summary_file} is damaged: it has no key {key!r}")
        except BadInput as error:
            raise BadInput(f"{error}. {self._mend}") from None
        return summary

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting, with the defaults filled in."""
        from nearsight.settings.toml_files import read_toml

        settings, (table, key) = read_toml(self.settings_file), LAST_SETTING
        if key not in settings.get(table, {}):
            raise BadInput(f"{self.settings_file} is damaged: it ends before {table}.{key}.")
        return settings

    @property
    def curve(self) -> "DataFrame":
        """The learning curve: steps, seconds, distance and training_return."""
        import pandas as pd

        text = self.curve_file.read_bytes() if self.curve_file.is_file() else b""
        rows = self.summary.get("curve_points", text.count(b"\n") - 1)  # Format 1 has no count.
        if not text.endswith(b"\n") or text.count(b"\n") != 1 + rows:
            raise BadInput(f"{self.curve_file} is damaged or missing. {self._mend}")
        return pd.read_csv(self.curve_file)

    @property
    def logged(self) -> "DataFrame":
        """What learners gave to `episode.log`, as its mean, lowest and highest over the agents."""
        import pandas as pd

        if not self.logged_file.is_file():
            return pd.DataFrame(columns=list(LOGGED_COLUMNS))
        kinds = dict(zip(LOGGED_COLUMNS, (int, str, float, float, float), strict=True))
        try:
            return pd.read_csv(self.logged_file, usecols=kinds, dtype=kinds, na_filter=False)
        except ValueError:
            raise BadInput(f"{self.logged_file} is damaged. {self._mend}") from None

    @property
    def links(self) -> list[dict[str, Any]] | None:
        """What `nearsight explain` found. None if it has not run on the present policies."""
        if not self.explanation_file.is_file():
            return None
        found = _read_json(self.explanation_file)
        return found.get("links") if found.get("digest") == self.summary["digest"] else None

    @property
    def _mend(self) -> str:
        return f"To write it again: nearsight resume {self.folder}"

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
