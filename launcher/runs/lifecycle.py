"""Starts, resumes and evaluates runs, on any kind of cluster."""

import contextlib
import functools
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from environment_server import needs, watchdog
from environment_server.plan import Plan
from environment_server.server import Job, Server
from environment_server.tracing.recorder import Recorder
from environment_server.tracing.writer import TraceWriter
from environment_server.training.checkpoints import Checkpoints
from environment_server.training.confirmation import NotConfirmed
from environment_server.training.schedules import Result, experiment
from launcher.clusters.cluster import Cluster, Watch
from launcher.experiments.given import GivenSettings
from launcher.experiments.planning import make_plan
from launcher.results.curve import write_curves, write_rows
from launcher.results.spreadsheets import spreadsheet_cell
from launcher.results.summary import assurances, summarise
from launcher.runs.extending import extensions_to_reach
from launcher.runs.manifest import Manifest
from launcher.runs.monitoring import monitored
from launcher.runs.saved_files import original_names
from launcher.runs.saved_settings import saved_settings
from launcher.runs.seeds import Schedule, confirmed, may_guess, with_secret_seed
from launcher.runs.trust import trust
from launcher.runs.writer import check_unused, create_run, write_settings
from nearsight.errors import BadInput, Interrupted, RunFailed
from nearsight.run_folder import RunFolder
from nearsight.settings.experiment import Experiment
from nearsight.settings.validation import validate
from nearsight.system.files import check_no_linked_folders, locked, write_json
from nearsight.trace.sql import seal, set_aside_if_damaged

Summary = dict[str, Any]

RESUME_MAY_SET = ("training.steps", "cluster.")


def start(plan: Plan, out: Path | None, cluster: Cluster, watch: Watch) -> Summary:
    with contextlib.closing(plan):
        check_unused(out)
        cluster.prepare(plan)
        if drawn := may_guess(plan, cluster) and "seed" not in plan.experiment.model_fields_set:
            plan = with_secret_seed(plan)
        run = create_run(plan, out)
        with _locked(run):
            return _train(run, plan, Manifest.read(run), cluster, watch, seed_is_secret=drawn)


def resume(folder: Path, overrides: Mapping[str, Any], cluster: Cluster, watch: Watch) -> Summary:
    run = RunFolder.open(folder)
    with _locked(run):
        asked, manifest = with_overrides(run, overrides, RESUME_MAY_SET), Manifest.read(run)
        if manifest.evaluation_of:
            raise BadInput(f"{folder} is an evaluation of {manifest.evaluation_of}. Resume that.")
        saved, total = run.settings, validate(Experiment, asked.table).training.steps
        first_stage = {"training.steps": saved["training"]["steps"]}
        plan = make_plan(asked.with_overrides(first_stage), cluster.inspector)
        with contextlib.closing(plan):
            cluster.prepare(plan)
            if "training.steps" in overrides or "cluster.memory_mb" in overrides:
                total = total if "training.steps" in overrides else manifest.steps
                _extend(run, manifest, plan.experiment, total)
            if asked.table["cluster"] != saved["cluster"]:
                changed = plan.experiment.cluster.model_dump(exclude_none=True)
                write_settings(run, saved | {"cluster": changed})
                trust(run)
            return _train(run, plan, manifest, cluster, watch)


def _locked(run: RunFolder) -> contextlib.AbstractContextManager[None]:
    check_no_linked_folders(run.folder)
    run.logs_folder.mkdir(exist_ok=True)
    return locked(run.logs_folder / "lock", f"Another process is running {run.folder}.")


def with_overrides(
    run: RunFolder, overrides: Mapping[str, Any], may_set: tuple[str, ...]
) -> GivenSettings:
    for key in overrides:
        if not key.startswith(may_set):
            allowed = ", ".join(each + "*" * each.endswith(".") for each in may_set)
            raise BadInput(f"{key} is fixed for this run. Here --set takes only {allowed}.")
    saved = saved_settings(run)
    asked = saved.with_overrides(overrides)
    before, now = (validate(Experiment, each.table).cluster.memory_mb for each in (saved, asked))
    if now < before:
        raise BadInput(f"cluster.memory_mb cannot go below {before:g}: the tables may not fit.")
    return asked


def _extend(run: RunFolder, manifest: Manifest, settings: Experiment, total: int) -> None:
    _, journal = Checkpoints(run.checkpoints_folder).newest()
    extensions = extensions_to_reach(total, settings, manifest.extensions, journal)
    if extensions != manifest.extensions and run.summary_file.exists():
        # It describes policies that are about to change.
        run.summary_file.replace(run.folder / f"summary-{journal.steps}.json")
    manifest.steps, manifest.extensions = total, extensions


def _train(
    run: RunFolder,
    plan: Plan,
    manifest: Manifest,
    cluster: Cluster,
    watch: Watch,
    seed_is_secret: bool = False,
) -> Summary:
    manifest.starts += 1
    manifest.unconfined = (
        manifest.unconfined or plan.unconfined or cluster.why_unconfined(plan, run.folder)
    )
    schedule: Schedule[Result] = functools.partial(experiment, extensions=manifest.extensions)
    if guessable := may_guess(plan, cluster) and not seed_is_secret:
        schedule = confirmed(schedule, lambda result: result.chosen.evaluation)
    summary: Summary = {}
    advice = f"To go on from the last checkpoint: nearsight resume {shlex.quote(str(run.folder))}"
    watchdog.expect(plan.experiment.cluster.timeout, advice)

    def conclude(server: Server[Result]) -> None:
        assert server.result
        summary.update(summarise(plan, server.result, server.stages.journal))
        summary.update(assurances(plan, manifest.unconfined, confirmed=guessable))
        summary.update(original_names(run), recoveries=server.recoveries, folder=str(run.folder))
        if manifest.starts > 1:
            summary["resumed_from_step"] = server.first_step
        if trace:
            summary["trace"] = trace.losses
        write_curves(run, server.stages.journal)
        if "needs" in summary:
            rows = [list(map(spreadsheet_cell, need)) for need in summary["needs"]]
            write_rows(run.needs_file, needs.COLUMNS, rows)
        write_json(run.summary_file, summary)

    try:
        manifest.write(run)
        trace = None
        if plan.experiment.trace.enabled:
            set_aside_if_damaged(run.trace_folder)
            trace = TraceWriter(run.trace_folder, manifest.starts, plan)
        with monitored(run, watch) as watch, Recorder(plan, trace) as recorder:
            checkpoints = Checkpoints(run.checkpoints_folder)
            job = Job(plan, schedule, checkpoints, recorder, manifest.id, manifest.starts, conclude)
            cluster.run(job, run.logs_folder, watch)
        if trace:
            seal(run.trace_folder)
    except NotConfirmed:
        raise  # Resuming would not help.
    except (RunFailed, Interrupted, OSError, MemoryError) as stop:
        stop.add_note(advice)
        raise
    return summary
