"""What every way of joining a server to its agents does."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

from environment_server.plan import Plan
from environment_server.server import Job, Result, Server
from launcher.experiments.inspector import IN_THIS_PROCESS

Watch = Callable[[Server[Any]], None]
"""Called often while a job runs. It may raise to stop the job."""


class Cluster(ABC):
    inspector = IN_THIS_PROCESS
    starts_the_agents = True
    """If not, an agent could be any program, whatever learner the experiment names."""

    def prepare(self, plan: Plan) -> None:  # noqa: B027 - most have nothing to do
        """Called once, before a run folder is made or changed. It may refuse the plan."""

    def why_unconfined(self, plan: Plan, folder: Path) -> str:
        """Empty if agents can learn nothing but their views, and cannot read the run's `folder`."""
        return "the agents ran in the server's process"

    @abstractmethod
    def run(self, job: Job[Result], logs: Path, watch: Watch) -> Server[Result]:
        """Return the server once it has its result, or raise RunFailed."""
