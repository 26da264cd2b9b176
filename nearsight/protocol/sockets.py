"""The ZeroMQ options that both ends share."""

import re

import zmq

from nearsight.errors import BadInput

Socket = zmq.Socket[bytes]

DEFAULT_PORT = 5757
TOKEN_LENGTH = 32
"""A local agent's routing id starts with a secret token this long, in place of a key."""


def new_socket(context: zmq.Context[Socket], kind: int, receive_seconds: float) -> Socket:
    socket = context.socket(kind)
    socket.setsockopt(zmq.RCVTIMEO, int(1000 * receive_seconds))
    socket.setsockopt(zmq.LINGER, 2000)  # Flush the last messages, but do not hang on exit.
    # Two requests are under way at most. What overflows is dropped, and sent again when missed.
    socket.setsockopt(zmq.SNDHWM, 16)
    socket.setsockopt(zmq.RCVHWM, 16)
    socket.setsockopt(zmq.SNDBUF, 4 * 2**20)  # For TCP. ZeroMQ ignores it on ipc.
    socket.setsockopt(zmq.TCP_KEEPALIVE, 1)
    socket.setsockopt(zmq.TCP_KEEPALIVE_IDLE, 30)
    return socket


def tcp_endpoint(address: str) -> str:
    """`host`, `host:port` or `tcp://host:port`, as ZeroMQ spells it."""
    parts = re.fullmatch(r"(?:tcp://)?([\w.*-]+)(?::(\d{1,5}))?", address.strip())
    if not parts or int(parts[2] or 0) > 65535:
        raise BadInput(f"{address!r} is not an address. Write it as HOST or HOST:PORT.")
    return f"tcp://{parts[1]}:{parts[2] or DEFAULT_PORT}"
