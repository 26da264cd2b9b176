"""The real server and agents on a seeded network that loses, delays and repeats, and crashes."""

import heapq
import itertools
import random

from agent.learner_source import LearnerSource
from agent.protocol import Agent
from environment_server.server import Server
from launcher.clusters.cluster import Cluster
from launcher.runs import lifecycle
from nearsight.errors import RunFailed

from support.running import plan_for


class ServerCrash(Exception):
    pass


class SimulatedCluster(Cluster):
    """Agents and messages under way outlive a server, as they do between real hosts."""

    def __init__(self, seed, loss=0.03, repeats=0.05, crashes=3, crash_probability=0.004):
        self.random = random.Random(seed)
        self.loss, self.repeats = loss, repeats
        self.crashes_left, self.crash_probability = crashes, crash_probability
        self.now, self.events, self.order = 0.0, [], itertools.count()
        self.agents, self.crashed, self.displaced = {}, [], set()

    def finish(self, folder, settings):
        """Run to the end, resuming after each crash of the server. Return the summary."""
        step = lambda: lifecycle.start(plan_for(settings), folder, self, None)  # noqa: E731
        while True:
            try:
                return step()
            except ServerCrash:
                step = lambda: lifecycle.resume(folder, {}, self, None)  # noqa: E731

    def run(self, job, logs, watch):
        self.names = job.plan.layout.agents
        credentials = {b"%d" % agent: agent for agent in range(len(self.names))}
        self.server = Server(job, credentials, self.to_agent, lambda: self.now)
        for agent in set(range(len(self.names))) - set(self.agents):
            self.start_agent(agent)
        while self.server.result is None:
            self.now, _, happen, arguments = heapq.heappop(self.events)
            happen(*arguments)
            assert self.server.seconds_idle < 600, "the run makes no progress"
            if self.crashes_left and self.random.random() < self.crash_probability:
                self.crash()
        return self.server

    def crash(self):
        self.crashes_left -= 1
        if self.random.random() < 0.3:
            self.crashed.append(("server", self.server.stages.activity))
            if self.server._coroutine:
                self.server._coroutine.close()
            raise ServerCrash
        self.crashed.append(("agent", self.server.stages.activity))
        self.start_agent(self.random.randrange(len(self.names)))

    def later(self, delay, happen, *arguments):
        heapq.heappush(self.events, (self.now + delay, next(self.order), happen, arguments))

    def carry(self, happen, *arguments):
        if self.random.random() >= self.loss:
            for _ in range(1 + (self.random.random() < self.repeats)):
                very_late = self.random.random() < 0.02
                self.later(self.random.random() * (8 if very_late else 0.1), happen, *arguments)

    def start_agent(self, agent):
        incarnation = f"{agent}/{next(self.order)}"
        self.agents[agent] = (
            incarnation.encode(),
            Agent(self.names[agent], incarnation, LearnerSource()),
        )
        self.say_hello(agent, incarnation.encode())

    def say_hello(self, agent, address):
        if self.agents[agent][0] == address:
            self.carry(self.at_server, agent, address, self.agents[agent][1].hello)
            self.later(1.5, self.say_hello, agent, address)

    def at_server(self, agent, address, payload):
        if address != (live := self.agents[agent][0]) == self.server.sessions[agent].address:
            self.displaced.add(live)
        self.server.receive(address, b"%d" % agent, payload)

    def to_agent(self, address, payload):
        self.carry(self.at_agent, address, payload)

    def at_agent(self, address, payload):
        agent = int(address.partition(b"/")[0])
        if self.agents[agent][0] == address:
            try:
                reply = self.agents[agent][1].receive(payload)
            except RunFailed as refusal:
                # The one fair refusal: a dead process's hello came late, and took this one's place.
                if not ("newer process" in str(refusal) and address in self.displaced):
                    raise
                return self.start_agent(agent)
            if reply:
                self.carry(self.at_server, agent, address, reply)
        return None
