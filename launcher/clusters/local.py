"""Runs a job with one process per agent on this machine. This process is the server."""

import logging
import secrets
import signal
import time
from pathlib import Path
from typing import Any

from environment_server.listener import listening
from environment_server.server import AgentsFailed, Job, Result, Server
from launcher.clusters.cluster import Cluster, Watch
from launcher.clusters.forkserver_client import ForkServer
from nearsight.errors import RunFailed
from nearsight.protocol.sockets import TOKEN_LENGTH
from nearsight.system.process import allow_open_files, keep_freed_memory, use_batch_scheduling

log = logging.getLogger(__name__)

EXIT_SECONDS = 5


class LocalCluster(Cluster):
    def __init__(self, fork_server: ForkServer) -> None:
        self._fork_server = fork_server
        self._living: dict[str, int] = {}

    def run(self, job: Job[Result], logs: Path, watch: Watch) -> Server[Result]:
        names = job.plan.layout.agents
        allow_open_files(2 * len(names) + 256)
        keep_freed_memory()
        use_batch_scheduling()
        tokens = [secrets.token_hex(TOKEN_LENGTH // 2) for _ in names]
        credentials = {token.encode(): agent for agent, token in enumerate(tokens)}
        with listening(f"ipc://{self._fork_server.folder}/socket") as listener:
            server = Server(job, credentials, listener.send, time.monotonic)

            def start(agent: int) -> None:
                self._living[incarnation := secrets.token_hex(8)] = agent
                self._fork_server.fork(
                    name=names[agent],
                    incarnation=incarnation,
                    token=tokens[agent],
                    endpoint=listener.endpoint,
                    learner=job.plan.experiment.learner["name"],
                    log=str(_log_file(logs, agent).resolve()),
                )

            def supervise() -> None:
                watch(server)
                for incarnation, code in self._fork_server.exits():
                    agent = self._living.pop(incarnation)
                    server.lose(
                        agent, _cause(code, _log_file(logs, agent)), incarnation, killed=code < 0
                    )
                    start(agent)
                server.check_deadline()

            for agent in range(len(names)):
                start(agent)
            try:
                listener.serve(server, supervise)
            except AgentsFailed as failure:
                files = ", ".join(str(_log_file(logs, agent)) for agent in failure.agents[:3])
                raise RunFailed(f"{failure}\nLog: {files}") from None
            server.dismiss()
            self._await_exits(server)
        return server

    def _await_exits(self, server: Server[Any]) -> None:
        deadline = time.monotonic() + EXIT_SECONDS
        while self._living and time.monotonic() < deadline:
            time.sleep(0.002)
            for incarnation, code in self._fork_server.exits():
                agent = self._living.pop(incarnation)
                if code:
                    log.warning(
                        "After the run, %s %s.", server.names([agent]), _describe_exit(code)
                    )


def _log_file(logs: Path, agent: int) -> Path:
    return logs / f"agent-{agent}.log"


def _describe_exit(code: int) -> str:
    names = {each.value: each.name for each in signal.Signals}  # Real-time signals have none.
    return (
        f"was killed by {names.get(-code, f'signal {-code}')}"
        if code < 0
        else f"exited with {code}"
    )


def _cause(code: int, log_file: Path) -> str:
    text = log_file.read_text(errors="replace") if log_file.exists() else ""
    _, _, latest_output = text.rpartition(" started as process ")
    return f"It {_describe_exit(code)}.\n{latest_output.partition(chr(10))[2][-8000:]}".strip()
