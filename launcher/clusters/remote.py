"""Serves a job over TCP to agents that someone else starts."""

import contextlib
import logging
import time
from pathlib import Path

from agent.learners import LEARNERS
from environment_server.listener import listening
from environment_server.plan import Plan
from environment_server.server import Job, Result, Server, TimedOut
from launcher.clusters.cluster import Cluster, Watch
from launcher.clusters.forked_inspector import ForkedInspector
from launcher.clusters.forkserver_client import ForkServer
from nearsight.errors import BadInput, RunFailed
from nearsight.protocol.keys import ServerKeys
from nearsight.system.process import allow_open_files, keep_freed_memory

log = logging.getLogger(__name__)

LINGER_SECONDS = 2


class RemoteCluster(Cluster):
    starts_the_agents = False
    _linger_after_failure = 8  # A crashed agent may be on its way back.

    def __init__(self, endpoint: str, keys: ServerKeys, resources: contextlib.ExitStack) -> None:
        """Listens at once, so that a busy port is refused before a run folder is made."""
        allow_open_files(2 * len(keys.agents) + 256)
        self._keys = keys
        self._fork_server = resources.enter_context(ForkServer())
        self.inspector = ForkedInspector(self._fork_server)
        self._listener = resources.enter_context(listening(endpoint, keys))

    def why_unconfined(self, plan: Plan, folder: Path) -> str:
        return "the agents were started by hand"

    def prepare(self, plan: Plan) -> None:
        self._credentials(plan)

    def _credentials(self, plan: Plan) -> dict[bytes, int]:
        names, listed = plan.layout.agents, self._keys.agents
        for name in (name for name in names if name not in listed):
            raise BadInput(f"Agent {name} has no key. Run `nearsight keys` for this experiment.")
        return {listed[name].encode(): agent for agent, name in enumerate(names)}

    def run(self, job: Job[Result], logs: Path, watch: Watch) -> Server[Result]:
        keep_freed_memory()
        server = Server(job, self._credentials(job.plan), self._listener.send, time.monotonic)
        log.info("Listening on %s", self._listener.endpoint)

        def supervise() -> None:
            server.check_deadline(wait_for_first_start=True)
            watch(server)

        # After an interruption or a time-out, the agents stay, ready for the run to be resumed.
        try:
            self._listener.serve(server, supervise)
        except TimedOut:
            raise
        except RunFailed:
            # The cause can tell of the world, so it stays with the server.
            server.dismiss("see the server's output for the cause.")
            self._listener.linger(server, self._linger_after_failure)
            raise
        server.dismiss()
        self._listener.linger(server, LINGER_SECONDS)
        return server


class ComposeCluster(RemoteCluster):
    """Each agent has a container and a network to itself."""

    starts_the_agents = True
    _linger_after_failure = 0  # Its agents learn of the end from their volumes.

    def why_unconfined(self, plan: Plan, folder: Path) -> str:
        if plan.experiment.learner["name"] in LEARNERS:
            return ""
        if not {"Landlock", "seccomp"} <= set(self._fork_server.layers):
            return "the learner's hooks ran in the server's container, which lacks Landlock"
        return ""
