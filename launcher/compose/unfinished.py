"""Finds the run that an interrupted `docker compose up` left behind."""

import contextlib
import json
from pathlib import Path

from environment_server.plan import Plan
from launcher.runs.manifest import Manifest, this_build
from launcher.runs.trust import contents_of_run, contents_of_settings, trust
from nearsight.errors import BadInput
from nearsight.run_folder import RunFolder
from nearsight.settings.toml_files import TomlTable
from nearsight.status import Status


def unfinished_run(plan: Plan, runs: Path) -> Path | None:
    """The newest with the same settings, inputs and code. One that failed does not count."""
    ignored = set() if "seed" in plan.experiment.model_fields_set else {"seed"}
    wanted = _text(contents_of_settings(plan.experiment.model_dump(exclude_none=True)), ignored)
    for run in map(RunFolder, sorted(runs.glob("*"), reverse=True)):
        with contextlib.suppress(BadInput):
            status = Status.read(run.status_file)
            if run.summary_file.exists() or (status and status.state == "failed"):
                continue
            same_build = Manifest.read(run).build == this_build()
            if same_build and _text(contents_of_run(run), ignored) == wanted:
                trust(run)
                return run.folder
    return None


def _text(table: TomlTable, ignored: set[str]) -> str:
    kept = {key: each for key, each in table.items() if key not in ignored}
    return json.dumps(kept, sort_keys=True, default=str)
