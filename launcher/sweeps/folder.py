"""The layout of a sweep's folder, and reading one."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nearsight.errors import BadInput
from nearsight.run_folder import RunFolder
from nearsight.settings.toml_files import TomlTable

FORMAT = 1


@dataclass(frozen=True)
class Finished:
    id: str
    varied: TomlTable
    run: RunFolder
    summary: dict[str, Any]


class Sweep:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest_file = folder / "sweep.json"
        self.cells_folder = folder / "cells"

    def run(self, cell_id: str) -> RunFolder:
        return RunFolder(self.cells_folder / cell_id)

    @property
    def manifest(self) -> dict[str, Any]:
        """The varied `keys`, and `cells` with their `id`, `varied` settings and `error`."""
        try:
            manifest = dict(json.loads(self.manifest_file.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise BadInput(f"Cannot read {self.manifest_file}: {error}") from None
        if manifest.get("format") != FORMAT:
            raise BadInput(f"{self.folder} has format {manifest.get('format')}. Upgrade Nearsight.")
        return manifest

    def finished(self) -> list[Finished]:
        cells = ((cell, self.run(cell["id"])) for cell in self.manifest["cells"] if cell["id"])
        return [
            Finished(cell["id"], cell["varied"], run, run.summary)
            for cell, run in cells
            if run.summary_file.exists()
        ]
