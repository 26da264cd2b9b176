"""The server's side of the protocol: admission, deadlines and recovery, with no socket."""

import logging
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from environment_server.plan import Plan
from environment_server.rounds import AgentFault, Round, Rounds
from environment_server.sessions import Sessions
from environment_server.tracing.recorder import Recorder
from environment_server.training.checkpoints import Checkpoints
from environment_server.training.stages import Stages
from nearsight.errors import ProtocolError, RunFailed
from nearsight.protocol.messages import Bye, Failed, Hello, Refused, Wait
from nearsight.protocol.wire import FROM_AN_AGENT, KINDS, decode, encode
from nearsight.trace.format import SERVER

log = logging.getLogger(__name__)
events = logging.getLogger("nearsight.events")
"""Joins, refusals and recoveries, for the run's own log."""
events.propagate = False
events.addHandler(logging.NullHandler())

Result = TypeVar("Result")

MOST_CRASHES = 5
"""A run fails when one agent crashes this often with no new checkpoint in between."""
PAUSE_SECONDS = 2
EPOCHS_PER_START = 2**24


class AgentsFailed(RunFailed):
    """The run cannot go on because of these agents."""

    def __init__(self, message: str, agents: list[int]) -> None:
        super().__init__(message)
        self.agents = agents


class TimedOut(AgentsFailed):
    """The cause may pass, so the agents that did answer should wait for the run to be resumed."""


@dataclass(frozen=True)
class Job(Generic[Result]):
    plan: Plan
    schedule: Callable[[Stages], Awaitable[Result]]
    checkpoints: Checkpoints
    recorder: Recorder
    run: str
    """Tells this run's messages from another's."""
    start: int
    """How many times a server has started on this run."""
    conclude: Callable[["Server[Result]"], None] = lambda server: None
    """Called before the agents are dismissed, as their exit may take the server down too."""


class Server(Generic[Result]):
    def __init__(
        self,
        job: Job[Result],
        credentials: Mapping[bytes, int],
        send: Callable[[bytes, bytes], None],
        clock: Callable[[], float],
    ) -> None:
        """`send` takes an address and a payload, and may lose it."""
        self.job = job
        self.sessions = Sessions(job.plan.layout.agents, credentials)
        self.result: Result | None = None
        self.recoveries = 0
        self.first_step: int | None = None
        """The step that this server went on from."""
        self._send, self._clock = send, clock
        self._last_progress = self._last_check = clock()
        self._crashes_since = 0
        self._bye: Bye | None = None
        self._coroutine: Coroutine[Round, None, Result] | None = None
        self._awaited: Round | None = None
        self._prepare_epoch()

    def receive(
        self, address: bytes, credential: bytes, payload: bytes | memoryview, peer: str = "local"
    ) -> None:
        agent = None
        try:
            agent = self.sessions.owner(credential)
            envelope = decode(payload, FROM_AN_AGENT)
            message = envelope.message
            if self._bye:
                self.job.recorder.outside_round(KINDS[type(message)], agent, SERVER, len(payload))
                return self._tell(agent, self._bye, address)
            if isinstance(message, Hello):
                self.job.recorder.outside_round("hello", agent, SERVER, len(payload))
                return self._admit(agent, address, message, peer)
        except ProtocolError as error:
            events.info("Refused a message from %s: %s.", peer, error)
            if self.sessions.holder(address) in (None, agent):  # Never refuse another agent.
                self._send(address, encode(Refused(str(error))))
            if agent is not None and address == self.sessions[agent].address and not self._bye:
                self.lose(agent, f"The server refused it: {error}.")
            return None
        admitted = address == self.sessions[agent].address
        if admitted and envelope.epoch == self._rounds.epoch and not isinstance(message, Failed):
            if self._rounds.accept(agent, envelope.number, message, len(payload)):
                self._advance()
            return None
        # Anything else is from before a recovery. If its sender is alive, it will say hello again.
        kind = "failed" if isinstance(message, Failed) else "repeat"
        self.job.recorder.outside_round(kind, agent, SERVER, len(payload))
        if admitted and isinstance(message, Failed):
            self.lose(agent, message.error)
        return None

    def lose(
        self, agent: int, error: str, incarnation: str | None = None, killed: bool = False
    ) -> None:
        """An agent's memory is gone. Once it is back, everyone returns to the last checkpoint.

        Runs repeat exactly, so an agent that fails twice in one way would do so for ever. That
        does not hold for one that was `killed` from outside.
        """
        session = self.sessions[agent]
        if incarnation is not None and incarnation in session.past_incarnations:
            return
        if self.stages.checkpoint > self._crashes_since:
            self._crashes_since = self.stages.checkpoint
            for each in self.sessions:
                each.crashes = 0
        for logger in (log, events):
            logger.warning("Agent %s is gone. %s", session.name, _headline(error))
        repeated = session.crashes and _headline(error) == _headline(session.last_error)
        session.crashes, session.last_error = session.crashes + 1, error
        self.sessions.end(agent, incarnation or session.incarnation)
        if repeated and not killed:
            raise AgentsFailed(
                f"Agent {session.name} failed twice in the same way. {error}", [agent]
            )
        if session.crashes >= MOST_CRASHES:
            raise AgentsFailed(
                f"Agent {session.name} crashed {session.crashes} times. {error}", [agent]
            )
        self._last_progress = self._clock()
        if self._coroutine:
            self._coroutine.close()
            self._coroutine = None
            self.recoveries += 1
            self._prepare_epoch()

    @property
    def awaited(self) -> list[int]:
        return self._rounds.awaited if self._coroutine else self.sessions.empty

    @property
    def reply_seconds(self) -> Mapping[int, float]:
        return self._rounds.reply_seconds

    @property
    def seconds_idle(self) -> float:
        return self._clock() - self._last_progress

    def names(self, agents: list[int]) -> str:
        more = f" and {len(agents) - 8} more" if len(agents) > 8 else ""
        listed = ", ".join(self.sessions[agent].name for agent in agents[:8])
        return f"agent{'s' * (len(agents) != 1)} {listed}{more}"

    def check_deadline(self, wait_for_first_start: bool = False) -> None:
        """Give up on agents that are too late. Agents started by hand may take any time to join."""
        now, timeout = self._clock(), self.job.plan.experiment.cluster.timeout
        if now - self._last_check > PAUSE_SECONDS:  # Agents are not to blame for our own pause.
            self._last_progress = min(now, self._last_progress + now - self._last_check)
        self._last_check = now
        first_start = not self._coroutine and not any(session.crashes for session in self.sessions)
        if self.seconds_idle < timeout or (wait_for_first_start and first_start):
            return
        late = self.awaited
        raise TimedOut(
            f"No answer from {self.names(late)} in {timeout:g} s (cluster.timeout). "
            f"{self.sessions[late[0]].last_error if not self._coroutine else ''}".strip(),
            late,
        )

    def dismiss(self, error: str | None = None) -> None:
        self._bye = Bye(error and error[-8000:])
        if self._coroutine:
            self._coroutine.close()
        for agent, session in enumerate(self.sessions):
            if session.address:
                self._tell(agent, self._bye)

    def _admit(self, agent: int, address: bytes, hello: Hello, peer: str) -> None:
        """Agents say hello whenever they hear nothing, which is the cue to repeat what is due."""
        session, incarnation = self.sessions[agent], self.sessions[agent].incarnation
        self.sessions.check(agent, address, hello)
        if incarnation not in (None, hello.life):
            self.lose(agent, "Its process was replaced.", killed=True)
        session.peer = peer
        if session.incarnation is None:
            self._last_progress = self._clock()
        if session.address != address:
            did = "reconnected" if session.incarnation else "joined"
            events.info("Agent %s %s from %s.", session.name, did, session.host or peer)
        self.sessions.take(agent, address, hello.life)
        if self._coroutine or self.sessions.empty:
            self._tell(agent, Wait("" if self._coroutine else self.names(self.awaited)))
            self._rounds.resend(agent)
        else:
            self._coroutine, self._awaited = self._run(), None
            self._advance()

    def _prepare_epoch(self) -> None:
        epoch = self.job.start * EPOCHS_PER_START + self.recoveries
        self._rounds = Rounds(epoch, self._send_to, self.job.recorder, self._clock)
        self.stages = Stages(self.job.plan, self._rounds, self.job.checkpoints, self._clock)

    def _tell(self, agent: int, message: Wait | Refused | Bye, address: bytes = b"") -> None:
        payload = encode(message)
        self.job.recorder.outside_round(KINDS[type(message)], SERVER, agent, len(payload))
        self._send(address or self.sessions[agent].address or b"", payload)

    def _send_to(self, agent: int, payload: bytes) -> None:
        self._send(self.sessions[agent].address or b"", payload)

    async def _run(self) -> Result:
        checkpoint, journal = self.job.checkpoints.newest()
        if self.first_step is None:
            self.first_step = journal.steps
        how = "Recovered at" if self.recoveries else "Started from"
        events.info("%s checkpoint %d, step %d.", how, checkpoint, journal.steps)
        await self.stages.start(self.job.run, checkpoint, journal)
        return await self.job.schedule(self.stages)

    def _advance(self) -> None:
        """Run the schedule until it awaits a round that is not yet answered."""
        assert self._coroutine
        try:
            while not (self._awaited and self._awaited.unanswered):
                self._awaited = None  # The last round refers to its episode's state. Free that.
                self._awaited = self._coroutine.send(None)
        except StopIteration as finished:
            self.result = finished.value
            self.job.conclude(self)
        except AgentFault as fault:
            self._tell(fault.agent, Refused(str(fault)))
            self.lose(fault.agent, f"The server refused it: {fault}.")
        self._last_progress = self._clock()


def _headline(error: str) -> str:
    return error.partition("\n")[0]
