"""What a run does, written as plain sequences of steps."""

from collections.abc import Sequence
from dataclasses import dataclass

from environment_server.journal import Evaluation, Saving, Training
from environment_server.steps import Steps
from nearsight.settings import SearchSettings


@dataclass(frozen=True)
class Trial:
    """Training at one distance, and what came of it."""

    training: Training
    evaluation: Evaluation
    saved: Saving

    @property
    def distance(self) -> int:
        return self.training.distance


@dataclass(frozen=True)
class Result:
    chosen: Trial
    tried: Sequence[Trial] = ()
    """Every distance, if there was a search."""


async def experiment(steps: Steps, extensions: Sequence[int] = ()) -> Result:
    """Train at the given distance or search for one, then train on for each extension."""
    settings = steps.plan.experiment
    if settings.view.distance == "auto":
        result = await search(steps)
    else:
        result = Result(await _trial(steps, settings.view.first_distance, settings.training.steps))
    for more in extensions:
        result = Result(await _trial(steps, result.chosen.distance, more, False), result.tried)
    return result


async def search(steps: Steps) -> Result:
    """Algorithm 2, IPJA: widen the view, from what was learned, until that no longer pays."""
    settings = steps.plan.experiment
    rule = _by_return if settings.search.stop == "return" else _by_value_change
    tried: list[Trial] = []
    for distance in range(min(steps.plan.neighbourhood.widest(), settings.search.max_distance) + 1):
        training = await steps.train(distance, settings.training.steps)
        tried.append(Trial(training, await steps.evaluate(draw="search"), await steps.save()))
        chosen, settled = rule(tried, settings.search)
        if settled or tried[-1].training.out_of_memory:
            break
    await steps.load(chosen.saved)
    # The scores that picked the winner flatter it, so it is scored again on fresh numbers.
    return Result(Trial(chosen.training, await steps.evaluate(), await steps.save()), tried)


async def _trial(steps: Steps, distance: int, count: int, anneal: bool = True) -> Trial:
    training = await steps.train(distance, count, anneal)
    return Trial(training, await steps.evaluate(), await steps.save())


def _by_return(tried: Sequence[Trial], search: SearchSettings) -> tuple[Trial, bool]:
    """Keep the shortest distance that is within the tolerance of the best."""
    best = max(trial.evaluation.value for trial in tried)
    good_enough = best - search.tolerance * abs(best)
    chosen = next(trial for trial in tried if trial.evaluation.value >= good_enough)
    return chosen, tried[-1].distance - chosen.distance >= search.patience


def _by_value_change(tried: Sequence[Trial], search: SearchSettings) -> tuple[Trial, bool]:
    """The paper's rule: once widening moves no state's value by ε, the distance before sufficed."""
    change = tried[-1].saved.value_change
    if change is not None and change < search.epsilon:
        return tried[-2], True
    return tried[-1], False
