"""Talks to a child process in lines of JSON, over its standard input and output.

A child stops when its standard input closes. So it cannot outlive its parent, even after kill -9.
"""

import contextlib
import json
import os
import select
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from typing import IO, Any


class Channel:
    """One end of the conversation. Both files must be unbuffered."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self.incoming, self.outgoing = incoming, outgoing
        self._lines: deque[bytes] = deque()
        self._partial = bytearray()

    def send(self, message: object) -> None:
        """If the other end has gone, the message is dropped, and `receive` raises EOFError."""
        unsent = memoryview(json.dumps(message, default=str).encode() + b"\n")
        with contextlib.suppress(BrokenPipeError):
            while unsent:
                unsent = unsent[self.outgoing.write(unsent) :]

    def ready(self, seconds: float = 0) -> bool:
        """Whether a message has begun to arrive, or the other end has gone."""
        waiting = select.poll()
        waiting.register(self.incoming, select.POLLIN)
        return bool(self._lines or waiting.poll(1000 * seconds))

    def receive(self) -> Any:
        while not self._lines:
            if not (data := self.incoming.read(2**16)):
                raise EOFError
            self._partial += data
            if b"\n" in data:
                *lines, self._partial = self._partial.split(b"\n")
                self._lines.extend(map(bytes, lines))
        return json.loads(self._lines.popleft())

    def __iter__(self) -> Iterator[Any]:
        with contextlib.suppress(EOFError):
            while True:
                yield self.receive()


class Child(Channel):
    """Runs a module of ours in a new session, so that Ctrl-C reaches only the parent."""

    def __init__(self, module: str, **options: Any) -> None:
        self.process = subprocess.Popen(
            # -P, because the working directory may hold a user's own agent.py or launcher.py.
            [sys.executable, "-P", "-u", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
            **options,
        )
        assert self.process.stdin and self.process.stdout
        super().__init__(self.process.stdout, self.process.stdin)

    def stop(self, grace_seconds: float) -> None:
        self.outgoing.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(grace_seconds)
        self.process.kill()
        self.process.wait()
        self.incoming.close()


def channel_to_parent() -> Channel:
    """The child's end. From now on, whatever the child prints goes to standard error."""
    outgoing = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    return Channel(os.fdopen(0, "rb", buffering=0, closefd=False), outgoing)
