"""Works out how much more a resumed run is to train."""

from environment_server.training.journal import Journal, Training
from nearsight.errors import BadInput
from nearsight.settings.experiment import Experiment


def extensions_to_reach(
    total: int, experiment: Experiment, extensions: list[int], journal: Journal
) -> list[int]:
    """The lengths of all extensions, such that the policies end with `total` steps of training.

    The first stage keeps its length, and with it its schedule of exploration. So do finished
    extensions. One that is under way can be resized, and those not yet begun are replaced.
    """
    stages = [record for record in journal.records if isinstance(record, Training)]
    begun = [stage for stage in stages if stage.extension]
    done = experiment.training.steps
    if len(stages) - len(begun) == 1 and stages[0].exhausted:
        done = min(done, stages[0].steps)
    lengths = extensions[: len(begun)]
    spent = [min(stage.steps, length) for stage, length in zip(begun, lengths, strict=True)]
    if (more := total - done - sum(spent)) < 0:
        raise BadInput(f"training.steps cannot be cut below {done + sum(spent):,} for this run.")
    if begun and begun[-1] is journal.records[-1] and not begun[-1].exhausted:
        return [*lengths[:-1], spent[-1] + more]
    return [*lengths, more] if more else lengths
