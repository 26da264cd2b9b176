"""Experiments on the policies that a run has saved."""

import contextlib
import functools
import shutil
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from environment_server.plan import Plan
from environment_server.server import Job
from environment_server.tracing.recorder import Recorder
from environment_server.tracing.writer import TraceWriter
from environment_server.training.checkpoints import Checkpoints
from environment_server.training.journal import Evaluation, Journal
from environment_server.training.stages import Stages
from launcher.clusters.cluster import Cluster, Watch
from launcher.experiments.given import GivenSettings
from launcher.experiments.planning import make_plan, make_world
from launcher.results.links import links_of
from launcher.results.summary import assurances, distances, score
from launcher.runs.lifecycle import Summary, with_overrides
from launcher.runs.manifest import Manifest
from launcher.runs.saved_settings import saved_settings
from launcher.runs.seeds import Schedule, confirmed, may_guess
from launcher.runs.writer import check_unused, create_run
from nearsight.errors import BadInput
from nearsight.run_folder import RunFolder
from nearsight.system.files import check_no_linked_folders, write_json
from nearsight.trace.sql import seal
from nearsight.world import Layout

Answer = TypeVar("Answer")

EXPLAIN_MAY_SET = ("seed", "evaluation.", "cluster.")
EVALUATE_MAY_SET = (*EXPLAIN_MAY_SET, "mail.", "trace.", "world.", "view.miss", "view.cut")
OF_TRAINING = (
    *("world", "learner", "training_seconds", "curve_points", "digest", "checkpoint"),
    *("memory_bytes", "bytes_per_step", "needs"),
)
"""What the summary of an evaluation's folder takes from its run's."""
ALMOST_NEVER = 1e-30
CURVE_SECONDS, CURVE_AGENT_EPISODES = 10, 2**15


def evaluate(
    folder: Path,
    overrides: Mapping[str, Any],
    cluster: Cluster,
    watch: Watch,
    out: Path | None = None,
) -> Summary:
    run = RunFolder.open(folder)
    check_unused(out)
    given = with_overrides(run, overrides, EVALUATE_MAY_SET)
    with contextlib.closing(plan := make_plan(_fitted(run, given), cluster.inspector)):
        journal = _newest_journal(run)
        schedule: Schedule[Evaluation] = _score_from_tick_zero
        if guessable := may_guess(plan, cluster):
            schedule = confirmed(schedule, lambda evaluation: evaluation)
        unconfined = plan.unconfined or cluster.why_unconfined(plan, run.folder)
        kept = _folder_for_evaluation(run, plan, out) if out else None
        figures = score(_play(kept or run, plan, schedule, cluster, watch, traced=bool(kept)))
    figures |= {**distances(plan, journal.scope), "agents": len(plan.layout.agents)}
    figures |= {"steps": journal.steps, **assurances(plan, unconfined, confirmed=guessable)}
    if kept:
        figures["folder"] = str(kept.folder)
        inherited = {key: each for key, each in run.summary.items() if key in OF_TRAINING}
        write_json(kept.summary_file, figures | inherited | {"seed": plan.experiment.seed})
    return figures


def explain(
    folder: Path, overrides: Mapping[str, Any], episodes: int | None, cluster: Cluster, watch: Watch
) -> Summary:
    run = RunFolder.open(folder)
    digest, given = run.summary["digest"], with_overrides(run, overrides, EXPLAIN_MAY_SET)
    check_no_linked_folders(run.folder)
    with contextlib.closing(plan := make_plan(given, cluster.inspector)):
        _newest_journal(run)
        unconfined = plan.unconfined or cluster.why_unconfined(plan, run.folder)
        found = _play(
            run, plan, functools.partial(Stages.explain, episodes=episodes), cluster, watch
        )
    answer = {"value": found.value, "links": links_of(plan, found), "digest": digest}
    answer |= assurances(plan, unconfined, confirmed=False)
    write_json(run.explanation_file, answer)
    return answer


def values_of_snapshots(run: RunFolder, cluster: Cluster, watch: Watch) -> dict[int, Evaluation]:
    """By checkpoint, for as many as can be evaluated briefly. All meet the same random numbers."""
    saved = run.settings["evaluation"]
    episodes = min(saved["episodes"], max(CURVE_AGENT_EPISODES // run.summary["agents"], 64))
    given = saved_settings(run).with_overrides({"evaluation.episodes": episodes})

    async def schedule(stages: Stages) -> dict[int, Evaluation]:
        coarsest_first = sorted(
            (-(place & -place or 2**20), checkpoint, training.scope)
            for training, kept in stages.journal.snapshots()
            if training.snapshots or training.scope.flows in (None, stages.plan.flows)
            for place, (_, checkpoint) in enumerate(reversed(kept))
        )
        values, deadline = {}, time.monotonic() + CURVE_SECONDS
        for _, checkpoint, stages.journal.scope in coarsest_first:
            if time.monotonic() < deadline:
                await stages.restore(checkpoint)
                values[checkpoint] = await stages.score()
        return values

    with contextlib.closing(plan := make_plan(given, cluster.inspector)):
        return _play(run, plan, schedule, cluster, watch)


async def _score_from_tick_zero(stages: Stages) -> Evaluation:
    stages.journal.ticks = stages.journal.episodes = 0
    return await stages.score()


def _play(
    run: RunFolder,
    plan: Plan,
    schedule: Schedule[Answer],
    cluster: Cluster,
    watch: Watch,
    traced: bool = False,
) -> Answer:
    async def after_the_run(stages: Stages) -> Answer:
        stages.skip_recorded()
        return await schedule(stages)

    logs = Path(tempfile.mkdtemp(prefix="nearsight-logs-"))  # kept if the job fails
    trace = (
        TraceWriter(run.trace_folder, 1, plan) if traced and plan.experiment.trace.enabled else None
    )
    with Recorder(plan, trace) as recorder:
        checkpoints, identity = Checkpoints(run.checkpoints_folder), Manifest.read(run).id
        job = Job(plan, after_the_run, checkpoints, recorder, identity, 0)
        result = cluster.run(job, logs, watch).result
    shutil.rmtree(logs)
    if trace:
        seal(run.trace_folder)
    assert result is not None
    return result


def _newest_journal(run: RunFolder) -> Journal:
    newest, journal = Checkpoints(run.checkpoints_folder).newest()
    if not newest:
        raise BadInput(f"{run.folder} has no whole checkpoint, so there is nothing to evaluate.")
    if run.summary_file.exists() and newest < run.summary["checkpoint"]:
        raise BadInput(
            f"The last checkpoint is damaged. Mend it with: nearsight resume {run.folder}"
        )
    return journal


def _fitted(run: RunFolder, given: GivenSettings) -> GivenSettings:
    """The settings, such that agents get views of the shape that they were trained on."""
    if any(key.startswith("world.") for key in given.overridden):
        before, now = (_shape(make_world(each)[0].layout) for each in (saved_settings(run), given))
        if changed := [part for part in before if before[part] != now[part]]:
            raise BadInput(
                f"These settings change the world's {' and '.join(changed)}, so the policies would "
                "not fit it. Train again with: nearsight run"
            )
    trained = run.settings["view"]
    if not (trained["variables"] or trained["through"] or trained["miss"]):
        return given.with_overrides({"view.when_missed": "last seen"})
    # With no misses at all, rosters could become fixed, which is a form that agents do not know.
    perfect = trained["miss"] and not given.table["view"]["miss"]
    return given.with_overrides({"view.miss": ALMOST_NEVER} if perfect else {})


def _shape(layout: Layout) -> dict[str, object]:
    links = layout.graph and {frozenset(link) for link in layout.graph.edges()}
    return {
        "agents": list(layout.agents),
        "variables": (layout.variables, layout.has_variable.tolist()),
        "actions": list(layout.actions),
        "graph": links,
    }


def _folder_for_evaluation(run: RunFolder, plan: Plan, out: Path) -> RunFolder:
    """A run folder with the same policies, so that every command can read it."""
    name = f"{run.summary['checkpoint']:06}.zip"
    kept = create_run(plan, out)
    kept.checkpoints_folder.mkdir()
    shutil.copyfile(run.checkpoints_folder / name, kept.checkpoints_folder / name)
    with contextlib.suppress(FileNotFoundError):
        shutil.copyfile(run.curve_file, kept.curve_file)
    Manifest.read(kept).model_copy(update={"evaluation_of": str(run.folder)}).write(kept)
    return kept
