"""A trial is training in one scope, with what came of it."""

from dataclasses import dataclass

from environment_server.scope import Scope
from environment_server.training.journal import Evaluation, MailRounds, Saving, Training
from environment_server.training.stages import Stages

CHOOSING = "search"
"""The draw of evaluations that are compared with each other, so that they are paired."""


@dataclass(frozen=True)
class Trial:
    training: Training
    evaluation: Evaluation
    saved: Saving
    offline: MailRounds | None = None

    @property
    def scope(self) -> Scope:
        return self.training.scope

    @property
    def distance(self) -> int:
        return self.scope.states


async def learn(stages: Stages, scope: Scope, draw: str = CHOOSING, restart: int = 0) -> Trial:
    settings = stages.plan.experiment.training
    rounds = settings.offline_rounds
    offline = await stages.exchange_mail(scope, rounds) if rounds else None
    training = await stages.train(scope, settings.steps, restart=restart)
    return Trial(training, await stages.evaluate(draw), await stages.save(), offline)
