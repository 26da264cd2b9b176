"""The layout of a run folder, and reading one. docs/run-folder.md describes it."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from nearsight.errors import BadInput

FORMAT = 1


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[IO[bytes]]:
    """Write a file that, even after a power cut, is either whole or as it was before."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


class Run:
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


def open_run(folder: str | os.PathLike[str]) -> Run:
    """Open a run folder, or raise BadInput if it is not one that this version can read."""
    run = Run(folder)
    _ = run.manifest
    return run


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise BadInput(f"Cannot read {path}: {error}") from None
