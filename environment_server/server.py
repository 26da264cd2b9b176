"""The server's side of the protocol: admission, deadlines and recovery, with no socket."""

import logging
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from environment_server.checkpoints import Checkpoints
from environment_server.plan import Plan
from environment_server.recorder import Recorder
from environment_server.rounds import AgentFault, Rounds
from environment_server.seats import Seats
from environment_server.steps import Steps
from nearsight.errors import ProtocolError, RunFailed
from nearsight.messages import Bye, Failed, Hello, Refused, Wait
from nearsight.trace_format import SERVER
from nearsight.wire import AN_AGENT, KINDS, decode, encode

log = logging.getLogger(__name__)

Result = TypeVar("Result")

MOST_CRASHES = 5
"""Of one agent, with no new checkpoint in between."""
PAUSE_SECONDS = 2
EPOCHS_PER_START = 2**24


class AgentsFailed(RunFailed):
    """The run cannot go on because of these agents."""

    def __init__(self, message: str, agents: list[int]) -> None:
        super().__init__(message)
        self.agents = agents


@dataclass(frozen=True)
class Job(Generic[Result]):
    plan: Plan
    schedule: Callable[[Steps], Awaitable[Result]]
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
        self.seats = Seats(job.plan.layout.agents, credentials)
        self.result: Result | None = None
        self.recoveries = 0
        self.first_step: int | None = None
        """The step that this server went on from."""
        self._send, self._clock = send, clock
        self._last_progress = self._last_check = clock()
        self._crashes_since = 0
        self._farewell: Bye | None = None
        self._program: Coroutine[None, None, Result] | None = None
        self._prepare_epoch()

    def receive(self, address: bytes, credential: bytes, payload: bytes | memoryview) -> None:
        agent = None
        try:
            agent = self.seats.owner(credential)
            envelope = decode(payload, AN_AGENT)
            message = envelope.message
            if self._farewell:
                self.job.recorder.stray(KINDS[type(message)], agent, SERVER, len(payload))
                return self._tell(agent, self._farewell, address)
            if isinstance(message, Hello):
                self.job.recorder.stray("hello", agent, SERVER, len(payload))
                return self._greet(agent, address, message)
        except ProtocolError as error:
            if self.seats.holder(address) in (None, agent):  # Or it would dismiss the holder.
                self._send(address, encode(Refused(str(error))))
            if agent is not None and address == self.seats[agent].address and not self._farewell:
                self.lose(agent, f"The server refused it: {error}.")
            return None
        seated = address == self.seats[agent].address
        if seated and envelope.epoch == self._rounds.epoch and not isinstance(message, Failed):
            if self._rounds.accept(agent, envelope.number, message, len(payload)):
                self._advance()
            return None
        # Anything else is from before a recovery. If its sender is alive, it will say hello again.
        kind = "failed" if isinstance(message, Failed) else "repeat"
        self.job.recorder.stray(kind, agent, SERVER, len(payload))
        if seated and isinstance(message, Failed):
            self.lose(agent, message.error)
        return None

    def lose(self, agent: int, error: str, life: str | None = None) -> None:
        """An agent's memory is gone. Once it is back, everyone returns to the last checkpoint."""
        seat = self.seats[agent]
        if life is not None and life in seat.past_lives:
            return
        if self.steps.checkpoint > self._crashes_since:
            self._crashes_since = self.steps.checkpoint
            for each in self.seats:
                each.crashes = 0
        log.warning("Agent %s is gone. %s", seat.name, error.partition("\n")[0])
        seat.crashes, seat.last_error = seat.crashes + 1, error
        self.seats.vacate(agent, life or seat.life)
        if seat.crashes >= MOST_CRASHES:
            raise AgentsFailed(f"Agent {seat.name} crashed {seat.crashes} times. {error}", [agent])
        self._last_progress = self._clock()
        if self._program:
            self._program.close()
            self._program = None
            self.recoveries += 1
            self._prepare_epoch()

    @property
    def awaited(self) -> list[int]:
        return self._rounds.awaited if self._program else self.seats.empty

    @property
    def seconds_idle(self) -> float:
        return self._clock() - self._last_progress

    def names(self, agents: list[int]) -> str:
        more = f" and {len(agents) - 8} more" if len(agents) > 8 else ""
        listed = ", ".join(self.seats[agent].name for agent in agents[:8])
        return f"agent{'s' * (len(agents) != 1)} {listed}{more}"

    def check_deadline(self, patient_at_first: bool = False) -> None:
        """Give up on agents that are too late. People who start agents by hand get all day."""
        now, timeout = self._clock(), self.job.plan.experiment.cluster.timeout
        if now - self._last_check > PAUSE_SECONDS:  # It was this process that stood still.
            self._last_progress = min(now, self._last_progress + now - self._last_check)
        self._last_check = now
        first_gathering = not self._program and not any(seat.crashes for seat in self.seats)
        if self.seconds_idle < timeout or (patient_at_first and first_gathering):
            return
        late = self.awaited
        raise AgentsFailed(
            f"No answer from {self.names(late)} in {timeout:g} s (cluster.timeout). "
            f"{self.seats[late[0]].last_error if not self._program else ''}".strip(),
            late,
        )

    def dismiss(self, error: str | None = None) -> None:
        self._farewell = Bye(error and error[-8000:])
        if self._program:
            self._program.close()
        for agent, seat in enumerate(self.seats):
            if seat.address:
                self._tell(agent, self._farewell)

    def _greet(self, agent: int, address: bytes, hello: Hello) -> None:
        """Agents say hello whenever they hear nothing, which is the cue to repeat what is due."""
        seat, life = self.seats[agent], self.seats[agent].life
        self.seats.check(agent, address, hello)
        if life not in (None, hello.life):
            self.lose(agent, "Its process was replaced.")
        if seat.life is None:
            self._last_progress = self._clock()
        self.seats.take(agent, address, hello.life)
        if self._program or self.seats.empty:
            self._tell(agent, Wait("" if self._program else self.names(self.awaited)))
            self._rounds.resend(agent)
        else:
            self._program = self._run()
            self._advance()

    def _prepare_epoch(self) -> None:
        epoch = self.job.start * EPOCHS_PER_START + self.recoveries
        self._rounds = Rounds(epoch, self._send_to, self.job.recorder)
        self.steps = Steps(self.job.plan, self._rounds, self.job.checkpoints, self._clock)

    def _tell(self, agent: int, message: Wait | Refused | Bye, address: bytes = b"") -> None:
        payload = encode(message)
        self.job.recorder.stray(KINDS[type(message)], SERVER, agent, len(payload))
        self._send(address or self.seats[agent].address or b"", payload)

    def _send_to(self, agent: int, payload: bytes) -> None:
        self._send(self.seats[agent].address or b"", payload)

    async def _run(self) -> Result:
        checkpoint, journal = self.job.checkpoints.newest()
        if self.first_step is None:
            self.first_step = journal.steps
        await self.steps.start(self.job.run, checkpoint, journal)
        return await self.job.schedule(self.steps)

    def _advance(self) -> None:
        assert self._program
        try:
            self._program.send(None)
        except StopIteration as finished:
            self.result = finished.value
            self.job.conclude(self)
        except AgentFault as fault:
            self._tell(fault.agent, Refused(str(fault)))
            self.lose(fault.agent, f"The server refused it: {fault}.")
        self._last_progress = self._clock()
