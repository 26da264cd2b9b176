"""An agent's socket: it says hello when all is silent, and connects afresh if that goes on."""

import contextlib
import logging
import math
import secrets
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass

import zmq
from zmq.utils.monitor import recv_monitor_message

from agent.learner_source import LearnerSource
from agent.protocol import Agent
from nearsight.errors import BadInput, NothingToJoin, ProtocolError, RunFailed
from nearsight.limits import MAX_MESSAGE_BYTES
from nearsight.protocol.keys import AgentKeys
from nearsight.protocol.messages import Failed
from nearsight.protocol.sockets import Socket, first_byte_from, host_and_port, is_ipv6, new_socket
from nearsight.protocol.wire import encode

log = logging.getLogger(__name__)

HELLO_SECONDS = 1.5
FIRST_RECONNECT_SECONDS = 4
LAST_RECONNECT_SECONDS = 30
BROKEN_HANDSHAKES = 5
AT_ONCE = int(zmq.NOBLOCK)


@dataclass(frozen=True)
class Connection:
    endpoint: str
    keys: AgentKeys | None = None
    token: str = ""
    """What a local agent has in place of keys."""
    timeout: float = math.inf

    def run(self, agent: Agent) -> None:
        """Take part in a run until the server ends it."""
        patience, silent_since = FIRST_RECONNECT_SECONDS, time.monotonic()
        with zmq.Context() as context:
            while not agent.finished:
                with self._connected(context) as (socket, monitor):
                    heard = self._converse(agent, socket, monitor, patience)
                if heard:
                    patience, silent_since = FIRST_RECONNECT_SECONDS, time.monotonic() - patience
                else:
                    patience = min(2 * patience, LAST_RECONNECT_SECONDS)
                if agent.finished:
                    return
                if time.monotonic() - silent_since > self.timeout:
                    raise NothingToJoin(f"No answer from {self.endpoint} in {self.timeout:g} s.")
                log.info("Waiting for the server at %s", self.endpoint)

    def _converse(self, agent: Agent, socket: Socket, monitor: Socket, patience: float) -> bool:
        """Answer until dismissed, or until `patience` runs out. Return whether anything came."""
        silence, heard, awaited, suspected = 0.0, False, "", False
        _send(socket, agent.hello)
        while not agent.finished and silence < min(patience, self.timeout):
            try:
                payload = socket.recv(copy=False).buffer
            except zmq.Again:
                silence += HELLO_SECONDS
                suspected = self._explain_silence(monitor, suspected)
                _send(socket, agent.hello)
                continue
            silence, heard = 0.0, True
            try:
                reply = agent.receive(payload)
            except RunFailed:
                raise
            except Exception as error:
                _report(socket, error)
                raise
            if reply:
                _send(socket, reply)
            elif agent.awaited != awaited and (awaited := agent.awaited):
                log.info("Joined. The server is waiting for %s", awaited)
        return heard

    @contextlib.contextmanager
    def _connected(self, context: zmq.Context[Socket]) -> Iterator[tuple[Socket, Socket]]:
        with new_socket(context, zmq.DEALER, HELLO_SECONDS) as socket:
            # New and secret for each socket: the server ignores an id that it still has open.
            socket.routing_id = (self.token + secrets.token_hex(16)).encode()
            socket.ipv6 = is_ipv6(self.endpoint)
            socket.setsockopt(zmq.MAXMSGSIZE, 2 * MAX_MESSAGE_BYTES)
            if self.keys:
                socket.curve_serverkey = self.keys.server_key.encode()
                socket.curve_publickey = self.keys.public_key.encode()
                socket.curve_secretkey = self.keys.secret_key.encode()
            failures = zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
            with socket.get_monitor_socket(
                failures | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
            ) as monitor:
                try:
                    socket.connect(self.endpoint)
                    yield socket, monitor
                    socket.linger = 0
                finally:
                    socket.disable_monitor()

    def _explain_silence(self, monitor: Socket, suspected: bool) -> bool:
        """A refused client learns of it only here. An unread monitor would freeze the context.

        Handshakes also break at a forwarder whose server is down, or has only just come up. So the
        key is blamed only if they go on breaking after something has answered there.
        """
        events = []
        while monitor.poll(0):
            events.append(recv_monitor_message(monitor)["event"])
        if zmq.EVENT_HANDSHAKE_FAILED_AUTH in events:
            raise RunFailed(f"The server at {self.endpoint} does not list this agent's key.")
        if len(events) < BROKEN_HANDSHAKES or not self.endpoint.startswith("tcp://"):
            return False
        if (answers := bool(first_byte_from(*host_and_port(self.endpoint), 1))) and suspected:
            raise RunFailed(
                f"{self.endpoint} answers, but not as the server in this key file. "
                "Is the key from another run of `nearsight keys`, or the port another program's?"
            )
        return answers


def take_part(
    endpoint: str, credential: str | AgentKeys, name: str, incarnation: str, learner: str
) -> None:
    """Be an agent that a fork server has started. A local one has a token in place of keys."""
    keys, token = (None, credential) if isinstance(credential, str) else (credential, "")
    Connection(endpoint, keys, token).run(Agent(name, incarnation, LearnerSource(learner)))


def _send(socket: Socket, payload: bytes) -> None:
    try:
        socket.send(payload, AT_ONCE)
    except zmq.Again:
        log.debug("The queue is full. The server will ask again.")


def _report(socket: Socket, error: Exception) -> None:
    text = f"{type(error).__name__}: {error}"[:4000]
    if not isinstance(error, BadInput | ProtocolError):
        text += "\n" + "".join(traceback.format_exception(error))[-8000:]
    _send(socket, encode(Failed(text)))
