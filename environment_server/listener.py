"""The server's socket. It vouches for who sent each message, and knows nothing of their meaning."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import zmq

from environment_server.server import Server, events
from nearsight.errors import BadInput
from nearsight.limits import MAX_MESSAGE_BYTES
from nearsight.protocol.keys import ServerKeys
from nearsight.protocol.sockets import TOKEN_LENGTH, Socket, is_ipv6, new_socket

WATCH_SECONDS = 0.05
MORE = int(zmq.SNDMORE)  # pyzmq is slower with its own enumerations.
SMALLEST_UNCOPIED = 2**19
"""To free a message that it has not copied, pyzmq wakes a thread, which costs as much as this."""
ZAP_DOMAIN = "nearsight"
ZAP_ENFORCE_DOMAIN = 93  # With it, CURVE admits nobody if the authenticator is not running.


class Listener:
    def __init__(self, socket: Socket, encrypted: bool) -> None:
        self._socket, self._encrypted = socket, encrypted
        self.endpoint = socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def send(self, address: bytes, payload: bytes) -> None:
        self._socket.send(address, MORE)
        self._socket.send(payload, 0, copy=len(payload) < SMALLEST_UNCOPIED)

    def serve(self, server: Server[Any], watch: Callable[[], None]) -> None:
        """Feed the server until it has a result. `watch` is called often, and may raise."""
        watch_due = 0.0
        while server.result is None:
            if time.monotonic() >= watch_due:
                watch()
                watch_due = time.monotonic() + WATCH_SECONDS
            self._pass_one(server)

    def linger(self, server: Server[Any], seconds: float) -> None:
        """Stay a little, for agents that missed their dismissal."""
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            self._pass_one(server)

    def _pass_one(self, server: Server[Any]) -> None:
        try:
            address = self._socket.recv()
        except zmq.Again:
            return
        frame = self._socket.recv(copy=False)
        payload = b"" if frame.more else frame.buffer  # A message is one frame.
        while frame.more:
            frame = self._socket.recv(copy=False)
        if self._encrypted:
            key, peer = str(frame.get("User-Id")), str(frame.get("Peer-Address"))
            server.receive(address, key.encode(), payload, peer)
        else:
            server.receive(address, address[:TOKEN_LENGTH], payload)


@contextlib.contextmanager
def listening(endpoint: str, keys: ServerKeys | None = None) -> Iterator[Listener]:
    """Bind a local ipc endpoint without keys, or a TCP one with them."""
    assert (keys is None) == endpoint.startswith("ipc://"), "TCP is never unencrypted"
    with contextlib.ExitStack() as stack:
        context = stack.enter_context(zmq.Context())
        socket = stack.enter_context(new_socket(context, zmq.ROUTER, WATCH_SECONDS))
        socket.setsockopt(zmq.BACKLOG, 4096)
        # Room for an oversize message to arrive and be refused in words, not by a disconnect.
        socket.setsockopt(zmq.MAXMSGSIZE, 2 * MAX_MESSAGE_BYTES)
        socket.ipv6 = is_ipv6(endpoint)
        if keys:
            stack.enter_context(_admitting_only(keys, context, socket))
        try:
            socket.bind(endpoint)
        except zmq.ZMQError as error:
            raise BadInput(f"Cannot listen on {endpoint}: {error.strerror}.") from None
        yield Listener(socket, encrypted=keys is not None)


@contextlib.contextmanager
def _admitting_only(
    keys: ServerKeys, context: zmq.Context[Socket], socket: Socket
) -> Iterator[None]:
    from zmq.auth.thread import ThreadAuthenticator  # It brings asyncio, which local runs skip.

    class Listed:
        keys_listed = frozenset(key.encode() for key in keys.agents.values())

        def callback(self, domain: str, key: bytes) -> bool:
            if key not in self.keys_listed:
                events.info("Refused a connection: its key is not one of this run's.")
            return key in self.keys_listed

    authenticator = ThreadAuthenticator(context)
    authenticator.start()
    try:
        authenticator.configure_curve_callback(ZAP_DOMAIN, Listed())
        socket.curve_secretkey = keys.secret_key.encode()
        socket.curve_server = True
        socket.zap_domain = ZAP_DOMAIN.encode()
        # A draft option that some builds lack. The sessions check every key again in any case.
        with contextlib.suppress(zmq.ZMQError):
            socket.setsockopt(ZAP_ENFORCE_DOMAIN, 1)
        yield
    finally:
        socket.close()
        authenticator.stop()
