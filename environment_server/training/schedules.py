"""What a run does, written as plain sequences of stages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from environment_server.scope import Scope
from environment_server.training.journal import Saving, Training
from environment_server.training.pruning import Pruning, prune
from environment_server.training.stages import Stages
from environment_server.training.trials import Trial, learn
from nearsight.settings.experiment import SearchSettings


@dataclass(frozen=True)
class Result:
    chosen: Trial
    tried: Sequence[Trial] = ()
    """Every distance, if there was a search."""
    narrowed: Sequence[Trial] = ()
    restarts: Sequence[Trial] = ()
    pruning: Pruning | None = None


async def experiment(stages: Stages, extensions: Sequence[int] = ()) -> Result:
    """Train at the given distance or search for one, then train on for each extension."""
    plan, settings = stages.plan, stages.plan.experiment
    searches = settings.view.distance == "auto"
    narrows = searches and settings.search.narrow and settings.search.stop == "return"
    if narrows or settings.view.prune:
        untrained = await stages.keep_untrained()
    if searches:
        result = await widen(stages)
    elif settings.training.restarts > 1:
        result = await best_of_restarts(stages)
    elif settings.view.prune:
        result = Result(await learn(stages, plan.first_scope))
    else:
        result = Result(await learn(stages, plan.first_scope, draw="final"))
    if narrows:
        result = await narrow(stages, result, untrained)
    if settings.view.prune:
        pruning = await prune(stages, result.chosen, untrained)
        result = replace(result, chosen=pruning.best, pruning=pruning)
    if result.tried or result.restarts or result.pruning:
        await stages.load(result.chosen.saved)
        result = await _scored(stages, result, result.chosen.training)
    for more in extensions:
        training = await stages.train(result.chosen.scope, more, extension=True)
        result = await _scored(stages, result, training)
    return result


async def best_of_restarts(stages: Stages) -> Result:
    """Learn again and again from the start, and keep what does best on fresh episodes."""
    untrained, tried = await stages.save(), []
    for restart in range(stages.plan.experiment.training.restarts):
        await stages.load(untrained)
        tried.append(await learn(stages, stages.plan.first_scope, restart=restart))
    return Result(max(tried, key=lambda trial: trial.evaluation.value), restarts=tried)


async def widen(stages: Stages) -> Result:
    """Algorithm 2, IPJA: widen the view, from what was learned, until that no longer pays."""
    settings = stages.plan.experiment.search
    rule = by_return if settings.stop == "return" else by_value_change
    tried: list[Trial] = []
    for distance in range(min(stages.plan.neighbourhood.widest(), settings.max_distance) + 1):
        tried.append(await learn(stages, Scope(distance)))
        chosen, settled = rule(tried, settings)
        if settled or tried[-1].training.exhausted:
            break
    return Result(chosen, tried)


async def narrow(stages: Stages, widened: Result, untrained: Saving) -> Result:
    """Find the shortest sight that acting needs, while actions, rewards and mail stay shared.

    The last try keeps the whole sight, since a team that began blind can end a little worse.
    """
    best, tolerance = widened.chosen, stages.plan.experiment.search.tolerance
    values, narrowed = [trial.evaluation.value for trial in widened.tried], []
    for states in range(best.distance + 1) if best.distance else ():
        await stages.load(untrained)
        narrowed.append(trial := await learn(stages, best.scope._replace(narrowed=states)))
        if states == best.distance:
            best = max(best, trial, key=lambda each: each.evaluation.value)
        elif first_good_enough([trial.evaluation.value, *values], tolerance) == 0:
            return replace(widened, chosen=trial, narrowed=narrowed)
    return replace(widened, chosen=best, narrowed=narrowed)


async def _scored(stages: Stages, result: Result, training: Training) -> Result:
    """The scores that picked a winner flatter it, so it is scored again on fresh numbers."""
    trial = Trial(training, await stages.evaluate(), await stages.save(), result.chosen.offline)
    return replace(result, chosen=trial)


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
