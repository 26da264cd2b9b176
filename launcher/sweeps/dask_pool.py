"""Runs cells on a Dask cluster. With no shared disk, inputs go out and run folders come back."""

import contextlib
import functools
import io
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path

import distributed

from launcher.runs.manifest import Manifest
from launcher.runs.saved_files import original_names
from launcher.runs.trust import trust
from launcher.sweeps.cells import Cell, by_contents, contents
from launcher.sweeps.dispatcher import Dispatcher
from launcher.sweeps.pool import Endings, Pool
from nearsight.errors import BadInput, RunFailed
from nearsight.run_folder import RunFolder
from nearsight.settings.named_files import NamedFile, named_files
from nearsight.settings.toml_files import TomlTable
from nearsight.system.files import write_json

Files = dict[str, bytes]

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
            read, ours = functools.cache(_read), version("nearsight")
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


def _read(file: NamedFile) -> tuple[str, Files]:
    """Folders are named by their contents, so that a worker process loads each plug-in once."""
    setting = by_contents(file)
    folder = setting.partition("/")[0]
    return setting, {f"{folder}/{path}": data for path, data in contents(file).files.items()}


def _pack(cell: Cell, read: Callable[[NamedFile], tuple[str, Files]]) -> tuple[TomlTable, Files]:
    files = {name: data for each in named_files(cell.table) for name, data in read(each)[1].items()}
    return cell.order(lambda file: read(file)[0]), files


def _run_there(cell: TomlTable, files: Files, checkpoints: bool, wanted: str) -> bytes:
    worker = distributed.get_worker()
    if (own := version("nearsight")) != wanted:
        raise RunFailed(f"The worker {worker.address} has Nearsight {own}, not {wanted}.")
    inputs = Path(worker.local_directory, "nearsight-inputs")
    with tempfile.TemporaryDirectory(dir=worker.local_directory) as scratch:
        for name, data in files.items():
            (inputs / name).parent.mkdir(parents=True, exist_ok=True)
            (whole := Path(scratch, "input")).write_bytes(data)
            whole.replace(inputs / name)  # Another thread's cell may be reading it.
        _dispatcher.run(cell, inputs, folder := Path(scratch, "run"), checkpoints)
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
    manifest = Manifest.read(run)
    origins = {each.path.name: str(each.path) for each in named_files(cell.table) if each.member}
    for name, kept in manifest.code.items():
        kept.origin = kept.origin and origins[Path(name).name]
    manifest.write(run)
    write_json(run.summary_file, run.summary | original_names(run) | {"folder": str(folder)})
    trust(run)
    run.folder.rename(folder)
