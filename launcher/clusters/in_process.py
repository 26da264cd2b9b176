"""Runs a job in this process, with the same logic and bytes but no sockets. For debuggers."""

import time
from collections import deque
from pathlib import Path

from agent.learner_source import LearnerSource
from agent.protocol import Agent
from environment_server.listener import WATCH_SECONDS
from environment_server.server import Job, Result, Server
from launcher.clusters.cluster import Cluster, Watch
from nearsight.system.process import keep_freed_memory


class InProcess(Cluster):
    def run(self, job: Job[Result], logs: Path, watch: Watch) -> Server[Result]:
        keep_freed_memory()
        source = LearnerSource(job.plan.experiment.learner["name"])
        names = job.plan.layout.agents
        agents = {b"%d" % index: Agent(name, "only", source) for index, name in enumerate(names)}
        inbox = deque((address, agent.hello) for address, agent in agents.items())

        def deliver(address: bytes, payload: bytes) -> None:
            try:
                reply = agents[address].receive(payload)
            except Exception as error:
                error.add_note(f"This happened in agent {names[int(address)]}.")
                raise
            if reply:
                inbox.append((address, reply))

        server = Server(job, {address: int(address) for address in agents}, deliver, time.monotonic)
        watch_due = 0.0
        while server.result is None:
            address, payload = inbox.popleft()
            server.receive(address, address, payload)
            if time.monotonic() >= watch_due:
                watch(server)
                watch_due = time.monotonic() + WATCH_SECONDS
        return server
