"""A TCP relay on loopback that delays everything by a fixed time, each way."""

import contextlib
import queue
import socket
import threading
import time
from collections.abc import Iterator


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def slow_link(target: int, delay: float) -> Iterator[int]:
    """Yield the port that leads to `target`."""
    with socket.create_server(("127.0.0.1", 0)) as builder:
        threading.Thread(target=_accept, args=(builder, target, delay), daemon=True).start()
        yield builder.getsockname()[1]


def _accept(builder: socket.socket, target: int, delay: float) -> None:
    while builder.fileno() != -1:
        with contextlib.suppress(OSError):
            near, _ = builder.accept()
            try:
                far = socket.create_connection(("127.0.0.1", target))
            except OSError:
                near.close()
                continue
            for source, sink in ((near, far), (far, near)):
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                line: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()
                threading.Thread(target=_read, args=(source, line, delay), daemon=True).start()
                threading.Thread(target=_write, args=(sink, line), daemon=True).start()


def _read(
    source: socket.socket, line: queue.SimpleQueue[tuple[float, bytes]], delay: float
) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(2**20):
            line.put((time.monotonic() + delay, data))
    line.put((0, b""))


def _write(sink: socket.socket, line: queue.SimpleQueue[tuple[float, bytes]]) -> None:
    with contextlib.suppress(OSError):
        while (item := line.get())[1]:
            time.sleep(max(item[0] - time.monotonic(), 0))
            sink.sendall(item[1])
        sink.shutdown(socket.SHUT_WR)
