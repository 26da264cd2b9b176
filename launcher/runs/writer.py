"""Makes a run folder, with its settings and a copy of its inputs."""

import contextlib
import hashlib
import itertools
import json
import re
import secrets
import shutil
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import tomli_w

from nearsight.errors import BadInput
from nearsight.run_folder import FORMAT, RunFolder
from nearsight.settings.experiment import Experiment
from nearsight.settings.named_files import NamedFile, replace_files
from nearsight.settings.toml_files import read_toml
from nearsight.system.files import atomically, write_json


def create_run(experiment: Experiment, out: Path | None) -> RunFolder:
    try:
        run = RunFolder(_claim(out) if out else _claim_new(Path("runs"), experiment))
        table = experiment.model_dump(exclude_none=True)
        write_settings(run, replace_files(table, lambda file: _keep_input(run, file)))
        manifest = {"format": FORMAT, "nearsight": version("nearsight"), "id": secrets.token_hex(8)}
        schedule = {"steps": experiment.training.steps, "extensions": [], "starts": 0}
        write_json(run.manifest_file, manifest | schedule | {"fingerprint": fingerprint(run)})
    except OSError as error:
        raise BadInput(f"Cannot make the run folder: {error.strerror}: {error.filename}") from None
    return run


def fingerprint(run: RunFolder) -> str:
    """A hash of all that must stay as it is. A plug-in may move, as long as it keeps its name."""
    table = read_toml(run.settings_file)
    table.pop("cluster", None)
    text = re.sub(
        r'"[^"]*/([^"/]*\.py:\w+)"', r"\1", json.dumps(table, sort_keys=True, default=str)
    )
    digest = hashlib.sha256(text.encode())
    for path in sorted(run.inputs_folder.glob("*/[!.]*")):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def check_unused(out: Path | None) -> None:
    if out and out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise BadInput(
            f"{out} already exists, and a run is never overwritten. Choose another --out, "
            f"or go on with: nearsight resume {out}"
        )


def _claim(out: Path) -> Path:
    check_unused(out)
    RunFolder(out).logs_folder.mkdir(parents=True)  # Fails for the second of two runs in a race.
    return out


def _claim_new(parent: Path, experiment: Experiment) -> Path:
    stem = f"{time.strftime('%Y%m%d-%H%M%S')}-{experiment.world['name'].rpartition(':')[2]}"
    names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
    parent.mkdir(exist_ok=True)
    while True:
        with contextlib.suppress(FileExistsError):
            (folder := parent / next(names)).mkdir()
            return _claim(folder)


def _keep_input(run: RunFolder, file: NamedFile) -> str:
    """Copy a data file, so that the run can be resumed and evaluated wherever its folder goes."""
    if file.member:
        return file.spelled(file.path)
    kept = run.inputs_folder / file.key / file.path.name
    kept.parent.mkdir(parents=True)
    shutil.copyfile(file.path, kept)
    return kept.relative_to(run.folder).as_posix()


def write_settings(run: RunFolder, table: dict[str, Any]) -> None:
    with atomically(run.settings_file) as file:
        tomli_w.dump(table, file)
