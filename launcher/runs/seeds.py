"""Keeps agents from foreseeing the world's random numbers."""

import logging
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import replace

from agent.learners import LEARNERS
from environment_server.plan import Plan
from environment_server.server import Result
from environment_server.training.confirmation import confirm
from environment_server.training.journal import Evaluation
from environment_server.training.stages import Stages
from launcher.clusters.cluster import Cluster

log = logging.getLogger(__name__)

Schedule = Callable[[Stages], Awaitable[Result]]


def may_guess(plan: Plan, cluster: Cluster) -> bool:
    """Whether the agents could be running code that tries to work out the seed."""
    return not (cluster.starts_the_agents and plan.experiment.learner["name"] in LEARNERS)


def secret_seed(how_many: int = 1) -> int:
    """The first of so many consecutive seeds."""
    seed = secrets.randbelow(2**63 - how_many + 1)
    log.info("No seed was given, so %d was drawn. To repeat this: --set seed=%d", seed, seed)
    return seed


def with_secret_seed(plan: Plan) -> Plan:
    return replace(plan, experiment=plan.experiment.model_copy(update={"seed": secret_seed()}))


def confirmed(
    schedule: Schedule[Result], final: Callable[[Result], Evaluation]
) -> Schedule[Result]:
    """The schedule, followed by a check of its `final` value on secret numbers."""

    async def then_confirm(stages: Stages) -> Result:
        await confirm(stages, final(result := await schedule(stages)))
        return result

    return then_confirm
