"""Runs cells on a Dask cluster. With no shared disk, inputs go out and run folders come back."""

import contextlib
import functools
import hashlib
import io
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path

import distributed

from launcher.experiments.given import GivenSettings
from launcher.runs.writer import write_settings
from launcher.sweeps.cells import Cell, with_paths
from launcher.sweeps.dispatcher import Dispatcher
from launcher.sweeps.pool import Endings, Pool
from nearsight.errors import BadInput, RunFailed
from nearsight.run_folder import RunFolder
from nearsight.settings.named_files import named_files
from nearsight.settings.toml_files import TomlTable
from nearsight.system.files import write_json

_dispatcher = Dispatcher()


class DaskPool(Pool):
    def __init__(self, scheduler: str) -> None:
        if not scheduler.rpartition(":")[2].isdigit():
            raise BadInput(f"--scheduler {scheduler}: write it as tcp://HOST:PORT.")
        self._scheduler = scheduler

    def run(self, cells: Mapping[Path, Cell], checkpoints: bool) -> Endings:
        try:
            client = distributed.Client(self._scheduler)
        except (OSError, ValueError) as error:
            raise BadInput(f"Cannot reach a Dask scheduler at {self._scheduler}: {error}") from None
        with client:
            read, ours = functools.cache(Path.read_bytes), version("nearsight")
            folders = {
                client.submit(_run_there, *_pack(cell, read), checkpoints, ours, pure=False): folder
                for folder, cell in cells.items()
            }
            for future in distributed.as_completed(list(folders)):
                folder = folders.pop(future)
                try:
                    archive = future.result()
                except Exception as error:
                    yield cells[folder], error
                else:
                    _unpack(archive, cells[folder], folder)
                    yield cells[folder], None
                future.release()
            with contextlib.suppress(Exception):  # A cluster that has gone needs no tidying.
                client.run(_stop_idle)


def _pack(cell: Cell, read: Callable[[Path], bytes]) -> tuple[TomlTable, dict[str, bytes]]:
    """Files are named by their contents, so that a worker process loads each plug-in once."""
    files = {}

    def enclose(path: Path) -> str:
        name = f"{hashlib.sha256(read(path)).hexdigest()[:16]}/{path.name}"
        files[name] = read(path)
        return name

    return with_paths(cell.table, enclose), files


def _run_there(table: TomlTable, files: dict[str, bytes], checkpoints: bool, wanted: str) -> bytes:
    worker = distributed.get_worker()
    if (own := version("nearsight")) != wanted:
        raise RunFailed(f"The worker {worker.address} has Nearsight {own}, not {wanted}.")
    inputs = Path(worker.local_directory, "nearsight-inputs")
    with tempfile.TemporaryDirectory(dir=worker.local_directory) as scratch:
        for name, data in files.items():
            (inputs / name).parent.mkdir(parents=True, exist_ok=True)
            (whole := Path(scratch, "input")).write_bytes(data)
            whole.replace(inputs / name)  # Another thread's cell may be reading it.
        _dispatcher.run(table, inputs, folder := Path(scratch, "run"), checkpoints)
        with zipfile.ZipFile(archive := io.BytesIO(), "w") as packing:
            for path in folder.rglob("*"):
                packing.write(path, path.relative_to(folder))
        return archive.getvalue()


def _stop_idle() -> None:
    _dispatcher.stop_idle()


def _unpack(archive: bytes, cell: Cell, folder: Path) -> None:
    """Leave the folder as a local run would have: it must name no path of the worker's."""
    run = RunFolder(folder.with_name(f".{folder.name}.partial"))
    for stale in (run.folder, folder):
        shutil.rmtree(stale, ignore_errors=True)
    zipfile.ZipFile(io.BytesIO(archive)).extractall(run.folder)
    names = {section: cell.table[section]["name"] for section in ("world", "learner")}
    renamed = {file.key: file.spelled(file.path) for file in named_files(cell.table) if file.member}
    write_settings(run, GivenSettings.read(run.settings_file, renamed).table)
    write_json(run.summary_file, run.summary | names | {"folder": str(folder)})
    run.folder.rename(folder)
