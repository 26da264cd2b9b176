"""Runs a job with one process per agent on this machine. This process is the server."""

import logging
import secrets
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from agent.confinement.access import readable_for
from agent.forking.order import Order
from environment_server.listener import listening
from environment_server.plan import Plan
from environment_server.server import AgentsFailed, Job, Result, Server
from launcher.clusters.cluster import Cluster, Watch
from launcher.clusters.failures import agent_log, cause_of_exit, missing_layers, with_logs
from launcher.clusters.forked_inspector import ForkedInspector
from launcher.clusters.forkserver_client import ForkServer, new_incarnation
from nearsight.errors import RunFailed
from nearsight.protocol.sockets import TOKEN_LENGTH
from nearsight.system.process import (
    allow_open_files,
    describe_exit,
    keep_freed_memory,
    use_batch_scheduling,
)

log = logging.getLogger(__name__)

EXIT_SECONDS = 5


class LocalCluster(Cluster):
    def __init__(self, fork_server: ForkServer) -> None:
        self.inspector = ForkedInspector(fork_server)
        self._fork_server = fork_server
        self._living: dict[str, int] = {}

    def why_unconfined(self, plan: Plan, folder: Path) -> str:
        if missing := missing_layers(self._fork_server.layers):
            return f"this system does not offer {missing}"
        for path in readable_for(plan.experiment.learner["name"]):
            if folder.resolve().is_relative_to(path.resolve()):
                return f"the run folder is within {path}, which agents must be able to read"
        return ""

    def run(self, job: Job[Result], logs: Path, watch: Watch) -> Server[Result]:
        names, learner = job.plan.layout.agents, job.plan.experiment.learner["name"]
        confined, socket = not job.plan.unconfined, self._fork_server.folder / "socket"
        allow_open_files(2 * len(names) + 256)
        keep_freed_memory()
        use_batch_scheduling()
        tokens = [secrets.token_hex(TOKEN_LENGTH // 2) for _ in names]
        credentials = {token.encode(): agent for agent, token in enumerate(tokens)}
        with listening(f"ipc://{socket}") as listener:
            server = Server(job, credentials, listener.send, time.monotonic)

            def order(agent: int, incarnation: str) -> Order:
                name, log_file = names[agent], agent_log(logs.resolve(), agent)
                arguments = listener.endpoint, tokens[agent], name, incarnation, learner
                return Order(
                    "agent", arguments, log_file, confined, [socket], f"Agent {name} started"
                )

            def start(agents: Iterable[int]) -> None:
                self._living |= (new := {new_incarnation(): agent for agent in agents})
                self._fork_server.fork(learner, {each: order(new[each], each) for each in new})

            def supervise() -> None:
                watch(server)
                for incarnation, code, _ in self._fork_server.exits():
                    agent = self._living.pop(incarnation)
                    cause = cause_of_exit(code, logs, agent)
                    server.lose(agent, cause, incarnation, killed=code < 0)
                    start([agent])
                server.check_deadline()

            start(range(len(names)))
            try:
                listener.serve(server, supervise)
            except AgentsFailed as failure:
                raise RunFailed(with_logs(failure, logs, confined)) from None
            server.dismiss()
            self._await_exits(server)
        return server

    def _await_exits(self, server: Server[Any]) -> None:
        deadline = time.monotonic() + EXIT_SECONDS
        while self._living and (left := deadline - time.monotonic()) > 0:
            for incarnation, code, _ in self._fork_server.exits(left):
                agent = self._living.pop(incarnation)
                if code:
                    log.warning("After the run, %s %s.", server.names([agent]), describe_exit(code))
