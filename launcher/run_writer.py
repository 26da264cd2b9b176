"""Makes a run folder, locks it, and writes everything in it but checkpoints and the trace."""

import contextlib
import csv
import fcntl
import hashlib
import io
import itertools
import json
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import tomli_w

from environment_server.journal import Journal, Training
from launcher.experiment_file import read_toml
from nearsight.description import distance_name
from nearsight.errors import BadInput
from nearsight.run_folder import FORMAT, Run, atomically
from nearsight.settings import Experiment


def create_run(experiment: Experiment, out: Path | None) -> Run:
    try:
        run = Run(_claim(out) if out else _claim_new(Path("runs"), experiment))
        table = experiment.model_dump(exclude_none=True)
        for section in ("world", "learner"):
            for key, value in table[section].items():
                if isinstance(value, Path):
                    table[section][key] = _keep_input(run, f"{section}.{key}", value)
        write_settings(run, table)
        manifest = {"format": FORMAT, "nearsight": version("nearsight"), "id": secrets.token_hex(8)}
        schedule = {"steps": experiment.training.steps, "extensions": [], "starts": 0}
        write_json(run.manifest_file, manifest | schedule | {"fingerprint": fingerprint(run)})
    except OSError as error:
        raise BadInput(f"Cannot make the run folder: {error.strerror}: {error.filename}") from None
    return run


def fingerprint(run: Run) -> str:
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
    Run(out).logs_folder.mkdir(parents=True)  # Fails for the second of two runs in a race.
    return out


def _claim_new(parent: Path, experiment: Experiment) -> Path:
    stem = f"{time.strftime('%Y%m%d-%H%M%S')}-{experiment.world['name'].rpartition(':')[2]}"
    names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
    parent.mkdir(exist_ok=True)
    while True:
        with contextlib.suppress(FileExistsError):
            (folder := parent / next(names)).mkdir()
            return _claim(folder)


def _keep_input(run: Run, key: str, source: Path) -> str:
    """A copy, so that the run can be resumed and evaluated wherever its folder goes."""
    kept = run.inputs_folder / key / source.name
    kept.parent.mkdir(parents=True)
    shutil.copyfile(source, kept)
    return kept.relative_to(run.folder).as_posix()


@contextlib.contextmanager
def locked(lock: Path, refusal: str) -> Iterator[None]:
    with lock.open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BadInput(refusal) from None
        yield


def write_settings(run: Run, table: dict[str, Any]) -> None:
    with atomically(run.settings_file) as file:
        tomli_w.dump(table, file)


def write_json(path: Path, content: dict[str, Any]) -> None:
    with atomically(path) as file:
        file.write(json.dumps(content, indent=2, ensure_ascii=False).encode() + b"\n")


def curve_rows(journal: Journal) -> Iterator[tuple[int, float, int | str, float]]:
    steps, seconds = 0, 0.0
    for stage in journal.records:
        if isinstance(stage, Training):
            for point in stage.curve:
                when = steps + point.steps, round(seconds + point.seconds, 4)
                yield *when, distance_name(stage.distance), point.total_return / point.episodes
            steps, seconds = steps + stage.steps, seconds + stage.seconds


def write_curve(run: Run, journal: Journal) -> None:
    text = io.StringIO()
    header = "steps", "seconds", "distance", "training_return"
    csv.writer(text, lineterminator="\n").writerows([header, *curve_rows(journal)])
    with atomically(run.curve_file) as file:
        file.write(text.getvalue().encode())
