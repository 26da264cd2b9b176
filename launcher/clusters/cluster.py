"""What every way of joining a server to its agents does."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

from environment_server.server import Job, Result, Server

Watch = Callable[[Server[Any]], None]
"""Called often while a job runs. It may raise to stop the job."""


class Cluster(ABC):
    @abstractmethod
    def run(self, job: Job[Result], logs: Path, watch: Watch) -> Server[Result]:
        """Return the server once it has its result, or raise RunFailed."""
