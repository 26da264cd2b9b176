"""Runs whatever cells of a grid are not finished yet, and writes the tables."""

import contextlib
import json
import logging
import signal
from pathlib import Path
from typing import Any

from launcher.clusters.forked_inspector import ForkedInspector
from launcher.clusters.forkserver_client import ForkServer
from launcher.results.caveats import caveats
from launcher.runs.seeds import secret_seed
from launcher.sweeps.cells import Cell, plan_cells
from launcher.sweeps.folder import FORMAT, Sweep
from launcher.sweeps.grid import MAX_CELLS, Grid, describe
from launcher.sweeps.pool import Pool
from launcher.sweeps.tables import write_tables
from nearsight.errors import BadInput, Interrupted
from nearsight.system.files import check_no_linked_folders, locked, write_json
from nearsight.system.signals import on_stop_signals

log = logging.getLogger(__name__)


def run_sweep(grid: Grid, out: Path, pool: Pool, checkpoints: bool = True) -> dict[str, Any]:
    sweep = Sweep(out)
    drawn = sweep.manifest.get("drawn_seed") if sweep.manifest_file.exists() else None
    if not grid.seed_given:
        if drawn is None and any(":" in str(name) for name in grid.learners):
            drawn = secret_seed(MAX_CELLS)
        grid = grid.with_first_seed(drawn or 0)
    with ForkServer() as fork_server:
        planned = plan_cells(grid, ForkedInspector(fork_server))
    entries = [
        {"id": None, "varied": point, "error": cell}
        if isinstance(cell, str)
        else {"id": cell.id, "varied": point, "error": None}
        for point, cell in planned
    ]
    manifest = {"format": FORMAT, "keys": grid.keys, "cells": entries, "drawn_seed": drawn}
    manifest = json.loads(json.dumps(manifest, default=str))  # TOML has dates, and JSON has not.
    runs = [(sweep.run(cell.id), cell) for _, cell in planned if isinstance(cell, Cell)]
    with _claimed(sweep):
        write_json(sweep.manifest_file, manifest)
        waiting = {run.folder: cell for run, cell in runs if not run.summary_file.exists()}
        errors = _run(waiting, pool, checkpoints) if waiting else {}
        for entry in manifest["cells"]:
            entry["error"] = errors.get(entry["id"], entry["error"])
        write_json(sweep.manifest_file, manifest)
        results = write_tables(sweep)
    return {
        "folder": str(out),
        "keys": grid.keys,
        "cells": len(planned),
        "ran": len(waiting),
        "failed": [entry for entry in manifest["cells"] if entry["error"]],
        "results": results,
        "caveats": caveats(cell.summary for cell in sweep.finished()),
    }


def _run(cells: dict[Path, Cell], pool: Pool, checkpoints: bool) -> dict[str, str]:
    log.info("Cells to run: %d", len(cells))
    errors = {}
    try:
        with (
            on_stop_signals(signal.default_int_handler),
            contextlib.closing(pool.run(cells, checkpoints)) as endings,
        ):
            for count, (cell, error) in enumerate(endings, 1):
                if error:
                    errors[cell.id] = str(error) or repr(error)
                ending = "failed" if error else "done"
                log.info("[%d/%d] %s: %s", count, len(cells), ending, describe(cell.varied))
    except KeyboardInterrupt:
        raise Interrupted("Stopped. The same command goes on from here.") from None
    return errors


def _claimed(sweep: Sweep) -> contextlib.AbstractContextManager[None]:
    folder = sweep.folder
    if sweep.manifest_file.exists():
        _ = sweep.manifest  # A newer format is refused, not overwritten.
    elif folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise BadInput(f"{folder} already exists and is not a sweep. Choose another --out.")
    check_no_linked_folders(folder)
    try:
        sweep.cells_folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"Cannot make the folder: {error.strerror}: {error.filename}") from None
    return locked(sweep.cells_folder / ".lock", f"Another process is sweeping into {folder}.")
