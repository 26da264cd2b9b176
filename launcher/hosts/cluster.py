"""Runs a job with its agents on other hosts. This process is the server."""

import asyncio
import base64
import contextlib
import logging
import os
import queue
import socket
import threading
import time
from collections.abc import Coroutine, Iterable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from agent.learners import LEARNERS
from environment_server.listener import listening
from environment_server.plan import Plan
from environment_server.server import AgentsFailed, Job, Result, Server, events
from launcher.clusters.cluster import Cluster, Watch
from launcher.clusters.failures import agent_log, cause_of_exit, missing_layers, with_logs
from launcher.clusters.forked_inspector import ForkedInspector
from launcher.clusters.forkserver_client import ForkServer, new_incarnation
from launcher.hosts.host_list import Host, command_for, shares
from launcher.hosts.link import Event, HostLink, Route
from nearsight.errors import RunFailed
from nearsight.plugin_code import code_of
from nearsight.protocol.keys import new_keys
from nearsight.protocol.sockets import host_and_port
from nearsight.system.files import open_to_append
from nearsight.system.process import allow_open_files, keep_freed_memory

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")

EXIT_SECONDS, RETRY_SECONDS, SPARE_SECONDS = 5, 1, 10
LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class HostsCluster(Cluster):
    def __init__(
        self,
        hosts: Sequence[Host],
        launcher: str,
        endpoint: str,
        tunnel: bool,
        resources: contextlib.ExitStack,
    ) -> None:
        self._hosts, self._launcher, self._resources = hosts, launcher, resources
        self._endpoint, self._tunnel = endpoint, tunnel
        self._fork_server = resources.enter_context(ForkServer())
        self.inspector = ForkedInspector(self._fork_server)
        self._events: queue.Queue[Event] = queue.Queue()
        self._agents_of: dict[HostLink, range] = {}
        self._living: dict[str, int] = {}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        resources.callback(self._loop.call_soon_threadsafe, self._loop.stop)

    def prepare(self, plan: Plan) -> None:
        """Check every host, before a run folder is made or changed."""
        allow_open_files(4 * len(plan.layout.agents) + 256)
        server_keys, self._keys = new_keys(list(plan.layout.agents))
        self._listener = self._resources.enter_context(listening(self._endpoint, server_keys))
        address, port = host_and_port(self._listener.endpoint)
        by_ssh = "{host}" not in self._launcher
        ours = (None if by_ssh else socket.gethostname()) if address in LOOPBACK else address
        route = Route([] if self._tunnel else [ours], port, LOOPBACK.get(address, address))
        for host, agents in zip(self._hosts, shares(self._hosts, len(self._keys)), strict=True):
            if agents:
                command = command_for(host, self._launcher)
                self._agents_of[HostLink(host.name, command, route, self._events)] = agents
        self._resources.callback(lambda: self._on_all(link.close() for link in self._agents_of))
        if failures := self._on_all(link.open() for link in self._agents_of):
            raise type(failures[0])("\n".join(dict.fromkeys(map(str, failures))))
        for link, agents in self._agents_of.items():
            way = "directly" if link.direct else "through its connection"
            log.info(
                "Host %s runs %d of the agents, and reaches the server %s.",
                link.name,
                len(agents),
                way,
            )

    def why_unconfined(self, plan: Plan, folder: Path) -> str:
        for link in self._agents_of:
            if missing := missing_layers(link.layers):
                return f"host {link.name} does not offer {missing}"
        own_code = plan.experiment.learner["name"] in LEARNERS
        if not own_code and (missing := missing_layers(self._fork_server.layers)):
            return f"this system, where the learner's hooks ran, does not offer {missing}"
        return ""

    def run(self, job: Job[Result], logs: Path, watch: Watch) -> Server[Result]:
        keep_freed_memory()
        credentials = {keys.public_key.encode(): agent for agent, keys in enumerate(self._keys)}
        server = Server(job, credentials, self._listener.send, time.monotonic)
        for link, agents in self._agents_of.items():
            for agent in agents:
                server.sessions[agent].host = link.name
            self._take_part(link, job.plan)

        def supervise() -> None:
            watch(server)
            while not self._events.empty():
                self._handle(self._events.get(), server, logs)
            server.check_deadline()

        try:
            self._listener.serve(server, supervise)
        except AgentsFailed as failure:
            hosts = dict.fromkeys(server.sessions[agent].host for agent in failure.agents)
            confined = not job.plan.unconfined
            raise RunFailed(
                f"{with_logs(failure, logs, confined)}\nOn: {', '.join(hosts)}"
            ) from None
        server.dismiss()
        deadline = time.monotonic() + EXIT_SECONDS
        with contextlib.suppress(queue.Empty):
            while self._living:
                self._handle(
                    self._events.get(timeout=max(deadline - time.monotonic(), 0)), server, logs
                )
        return server

    def _handle(self, event: Event, server: Server[Any], logs: Path) -> None:
        link, agents, running = event.link, self._agents_of[event.link], server.result is None
        match event.kind, *event.content:
            case "log", int(agent), bytes(text) if agent in agents:
                with os.fdopen(open_to_append(agent_log(logs, agent)), "ab") as file:
                    file.write(text)
            case "exit", str(incarnation), int(code) if self._living.get(incarnation) in agents:
                agent = self._living.pop(incarnation)
                if running:
                    server.lose(agent, cause_of_exit(code, logs, agent), incarnation, code < 0)
                    self._start(link, agent)
            case "lost", said:
                for incarnation in [each for each, n in self._living.items() if n in agents]:
                    agent = self._living.pop(incarnation)
                    cause = f"Host {link.name} was lost. {said}"
                    if running:
                        server.lose(agent, cause.strip(), incarnation, killed=True)
                if running:
                    self._resources.callback(self._submit(self._reconnect(link)).cancel)
            case ["back"] if running:
                self._take_part(link, server.job.plan)

    async def _reconnect(self, link: HostLink) -> None:
        """Until it works. The server's deadline ends the run if that takes too long."""
        while True:
            await asyncio.sleep(RETRY_SECONDS)
            try:
                await link.open()
            except RunFailed as failure:
                events.info("%s", failure)
            else:
                return self._events.put(Event(link, "back", []))

    def _take_part(self, link: HostLink, plan: Plan) -> None:
        """A host gets the learner's files and its own agents' keys, and nothing else."""
        name = plan.experiment.learner["name"]
        code = code_of(name) if name.rpartition(":")[0].endswith(".py") else None
        files = {
            str(path): base64.b64encode(data).decode()
            for path, data in (code.files if code else {}).items()
        }
        patience = plan.experiment.cluster.timeout + SPARE_SECONDS
        self._send(link, "learner", name, files, not plan.unconfined, patience)
        for agent in self._agents_of[link]:
            self._start(link, agent)

    def _start(self, link: HostLink, agent: int) -> None:
        self._living[incarnation := new_incarnation()] = agent
        self._send(link, "start", agent, incarnation, self._keys[agent].model_dump())

    def _send(self, link: HostLink, *message: object) -> None:
        self._loop.call_soon_threadsafe(link.channel.send, *message)

    def _submit(self, work: Coroutine[Any, Any, Answer]) -> Future[Answer]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def _on_all(self, work: Iterable[Coroutine[Any, Any, None]]) -> list[BaseException]:
        """Side by side. Return what went wrong."""
        futures = list(map(self._submit, work))
        return [failure for future in futures if (failure := future.exception())]
