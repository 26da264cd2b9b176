"""The learning curve of a run: the value of its greedy policy along training."""

import logging
from collections.abc import Callable, Iterable

from environment_server.training.checkpoints import Checkpoints
from environment_server.training.journal import Evaluation, Journal
from launcher.report import plots
from launcher.report.page import Part, Row
from launcher.results.estimates import Estimate
from launcher.results.summary import interval
from nearsight.errors import BadInput, RunFailed
from nearsight.run_folder import RunFolder
from nearsight.specs import distance_name

log = logging.getLogger(__name__)

EvaluateSnapshots = Callable[[RunFolder], dict[int, Evaluation]]


def learning(run: RunFolder, evaluate: EvaluateSnapshots) -> Part:
    if not run.summary["steps"]:
        return Part("Learning", "This run had no training.")
    try:
        journal = Checkpoints(run.checkpoints_folder).journal(run.summary["checkpoint"])
        kept = any(stage.snapshots for stage, _ in journal.snapshots())
        if kept and (rows := _greedy(journal, evaluate(run))):
            text = "The value of the policy with exploration off, with 95% intervals."
            return Part("Learning", text, [plots.curves(rows, title="value")])
        cause = "Its snapshots were not evaluated" if kept else "It kept no snapshots of its policy"
    except (BadInput, RunFailed) as error:
        log.warning("The learning curve includes exploration. %s", error)
        cause = "Its snapshots could not be evaluated here"
    points = ((at.steps, at.distance, at.training_return) for at in run.curve.itertuples())
    return with_exploration(points, cause)


def with_exploration(points: Iterable[tuple[int, object, float]], cause: str) -> Part:
    """Each point has its steps, its distance and the mean return of its episodes."""
    rows = [
        plots.mark(f"distance {distance}", steps, Estimate(mean, None, None))
        for steps, distance, mean in points
    ]
    text = f"{cause}, so these are training episodes. They include exploration, and earn less."
    return Part("Learning", text, [plots.curves(rows)] if rows else [])


def _greedy(journal: Journal, values: dict[int, Evaluation]) -> list[Row]:
    """Stages that were not evaluated, such as the retrainings of pruning, are left out."""
    rows, earlier_steps = [], 0
    for stage, snapshots in journal.snapshots():
        series = f"distance {distance_name(stage.scope.distance)}"
        series += f", afresh at {stage.scope.states}" * (stage.scope.narrowed is not None)
        series += ", with listed flows" * (stage.scope.flows is not None)
        points = [(steps, values[number]) for steps, number in snapshots if number in values]
        for steps, each in points:
            value = Estimate(each.value, *interval(each.value, each.blocks))
            rows.append(plots.mark(series, earlier_steps + steps, value))
        earlier_steps += stage.steps * bool(points)
    return rows
