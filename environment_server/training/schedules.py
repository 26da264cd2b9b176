"""What a run does, written as plain sequences of stages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from environment_server.training.journal import Evaluation, MailRounds, Saving, Training
from environment_server.training.stages import Stages
from nearsight.settings.experiment import SearchSettings


@dataclass(frozen=True)
class Trial:
    """Training at one distance, and what came of it."""

    training: Training
    evaluation: Evaluation
    saved: Saving
    offline: MailRounds | None = None

    @property
    def distance(self) -> int:
        return self.training.distance


@dataclass(frozen=True)
class Result:
    chosen: Trial
    tried: Sequence[Trial] = ()
    """Every distance, if there was a search."""
    restarts: Sequence[Trial] = ()


async def experiment(stages: Stages, extensions: Sequence[int] = ()) -> Result:
    """Train at the given distance or search for one, then train on for each extension."""
    settings = stages.plan.experiment
    if settings.view.distance == "auto":
        result = await search(stages)
    elif settings.training.restarts > 1:
        result = await best_of_restarts(stages)
    else:
        result = Result(await _learn(stages, draw="final"))
    for more in extensions:
        training = await stages.train(result.chosen.distance, more, extension=True)
        result = replace(result, chosen=await _scored(stages, result.chosen, training))
    return result


async def best_of_restarts(stages: Stages) -> Result:
    """Learn again and again from the start, and keep what does best on fresh episodes."""
    untrained, tried = await stages.save(), []
    for _ in range(stages.plan.experiment.training.restarts):
        await stages.load(untrained)
        tried.append(await _learn(stages, draw="search"))
    best = max(tried, key=lambda trial: trial.evaluation.value)
    await stages.load(best.saved)
    return Result(await _scored(stages, best, best.training), restarts=tried)


async def search(stages: Stages) -> Result:
    """Algorithm 2, IPJA: widen the view, from what was learned, until that no longer pays."""
    settings = stages.plan.experiment
    rule = by_return if settings.search.stop == "return" else by_value_change
    tried: list[Trial] = []
    for distance in range(
        min(stages.plan.neighbourhood.widest(), settings.search.max_distance) + 1
    ):
        training = await stages.train(distance, settings.training.steps)
        tried.append(Trial(training, await stages.evaluate(draw="search"), await stages.save()))
        chosen, settled = rule(tried, settings.search)
        if settled or tried[-1].training.exhausted:
            break
    await stages.load(chosen.saved)
    return Result(await _scored(stages, chosen, chosen.training), tried)


async def _learn(stages: Stages, draw: str) -> Trial:
    settings, distance = stages.plan.experiment.training, stages.plan.experiment.view.first_distance
    offline = (
        await stages.exchange_mail(distance, rounds)
        if (rounds := settings.offline_rounds)
        else None
    )
    training = await stages.train(distance, settings.steps)
    return Trial(training, await stages.evaluate(draw), await stages.save(), offline)


async def _scored(stages: Stages, trial: Trial, training: Training) -> Trial:
    """The scores that picked a winner flatter it, so it is scored again on fresh numbers."""
    return Trial(training, await stages.evaluate(), await stages.save(), trial.offline)


def first_good_enough(values: Sequence[float], tolerance: float) -> int:
    """Of the values at wider and wider distances, the first within the tolerance of the best."""
    good_enough = max(values) - tolerance * abs(max(values))
    return next(place for place, value in enumerate(values) if value >= good_enough)


def by_return(tried: Sequence[Trial], search: SearchSettings) -> tuple[Trial, bool]:
    chosen = tried[first_good_enough([trial.evaluation.value for trial in tried], search.tolerance)]
    return chosen, tried[-1].distance - chosen.distance >= search.patience


def by_value_change(tried: Sequence[Trial], search: SearchSettings) -> tuple[Trial, bool]:
    """The paper's rule: once widening moves no state's value by ε, the distance before sufficed."""
    change = tried[-1].saved.value_change
    if change is not None and change < search.epsilon:
        return tried[-2], True
    return tried[-1], False
