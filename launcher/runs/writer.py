"""Makes a run folder, with its settings and a copy of its inputs and plug-ins."""

import contextlib
import itertools
import secrets
import shutil
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import tomli_w

from environment_server.plan import Plan
from launcher.runs.manifest import KeptCode, Manifest, fingerprint, this_build
from launcher.runs.trust import trust
from nearsight.errors import BadInput
from nearsight.plugin_code import Code, code_of, code_of_file, is_installed, package_root
from nearsight.run_folder import FORMAT, RunFolder
from nearsight.settings.experiment import Experiment
from nearsight.settings.named_files import NamedFile, replace_files
from nearsight.settings.toml_files import TomlTable
from nearsight.system.files import atomically


def create_run(plan: Plan, out: Path | None) -> RunFolder:
    experiment = plan.experiment
    try:
        run = RunFolder(_claim(out) if out else _claim_new(Path("runs"), experiment))
        table, code = _keep_files(run, experiment.model_dump(exclude_none=True))
        write_settings(run, table)
        Manifest(
            format=FORMAT,
            nearsight=version("nearsight"),
            id=secrets.token_hex(8),
            steps=experiment.training.steps,
            extensions=[],
            starts=0,
            build=this_build(),
            fingerprint=fingerprint(run),
            code=code,
            widened=dict(plan.widened),
            unconfined="",
        ).write(run)
        trust(run)
    except OSError as error:
        raise BadInput(f"Cannot make the run folder: {error.strerror}: {error.filename}") from None
    return run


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


def _keep_files(run: RunFolder, table: TomlTable) -> tuple[TomlTable, dict[str, KeptCode]]:
    """Copy what the settings name, so that the run works wherever its folder goes."""
    folders: dict[Path, Path] = {}  # Plug-ins that were side by side stay so.
    kept = {name: KeptCode(sha256=code.digest) for name, code in own_packages_in(table).items()}

    def keep(file: NamedFile) -> str:
        if file.member:
            code = code_of_file(file.path)
            folder = folders.setdefault(code.root, run.code_folder / str(len(folders)))
            name = code.copy_to(folder).relative_to(run.folder).as_posix()
            kept[name] = KeptCode(sha256=code.digest, origin=str(file.path))
            return file.spelled(name)
        (copy := run.inputs_folder / file.key / file.path.name).parent.mkdir(parents=True)
        shutil.copyfile(file.path, copy)
        return copy.relative_to(run.folder).as_posix()

    return replace_files(table, keep), kept


def own_packages_in(table: TomlTable) -> dict[str, Code]:
    """The code that settings name as `package:Member`, unless it is an installed library's."""
    names = (name for section in ("world", "learner") for name in table[section].values())
    own = (name for name in names if (root := package_root(name)) and not is_installed(root))
    return {name: code for name in own if (code := code_of(name))}


def write_settings(run: RunFolder, table: dict[str, Any]) -> None:
    with atomically(run.settings_file) as file:
        tomli_w.dump(table, file)
