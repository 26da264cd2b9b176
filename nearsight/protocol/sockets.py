"""The ZeroMQ options that both ends share."""

import contextlib
import re
from socket import AF_INET, AF_INET6, SOCK_STREAM, create_connection, getaddrinfo, if_nameindex

import zmq

from nearsight.errors import BadInput

Socket = zmq.Socket[bytes]

DEFAULT_PORT = 5757
GREETING = b"\xff"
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
    """`host`, `host:port`, `IPv6`, `[IPv6]:port` or `tcp://...`, as ZeroMQ spells it."""
    text = address.strip().removeprefix("tcp://")
    text = f"[{text}]" if text.count(":") > 1 and not text.startswith("[") else text
    parts = re.fullmatch(r"([\w.*-]+|\[[\da-fA-F:.]+(?:%[\w.-]+)?\])(?::(\d{1,5}))?", text)
    if not parts or int(parts[2] or 0) > 65535:
        raise BadInput(
            f"{address!r} is not an address. Write it as HOST, HOST:PORT or [IPv6]:PORT."
        )
    return f"tcp://{parts[1]}:{parts[2] or DEFAULT_PORT}"


def host_and_port(endpoint: str) -> tuple[str, int]:
    host, _, port = endpoint.removeprefix("tcp://").rpartition(":")
    return host.strip("[]"), int(port)


def resolved(endpoint: str, to_listen: bool = False) -> str:
    """Raise BadInput for an unknown name. ZeroMQ would try it for ever, and in silence.

    A name with an IPv4 address is kept for connecting, so that it is looked up again each time.
    """
    host, port = host_and_port(endpoint)
    if to_listen and host in ("*", *(name for _, name in if_nameindex())):
        return endpoint
    try:
        found = {each[0]: each[4][0] for each in getaddrinfo(host, port, type=SOCK_STREAM)[::-1]}
    except (OSError, UnicodeError) as error:
        raise BadInput(f"Cannot find the host {host}: {error.args[-1]}.") from None
    if AF_INET in found:
        return f"tcp://{found[AF_INET]}:{port}" if to_listen else endpoint
    return endpoint if ":" in host else f"tcp://[{found[AF_INET6]}]:{port}"


def is_ipv6(endpoint: str) -> bool:
    """With its IPv6 option on, ZeroMQ passes over a name's IPv4 address, so it is off otherwise."""
    return endpoint.startswith("tcp://[")


def first_byte_from(host: str, port: int, seconds: float) -> bytes:
    """What the program at this address opens with, if anything. For ZeroMQ it is GREETING."""
    with contextlib.suppress(OSError), create_connection((host, port), seconds) as connection:
        return connection.recv(1)
    return b""
