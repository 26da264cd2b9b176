"""The conversation with a host's runner: lines of JSON, some of which carry tunnelled bytes."""

import asyncio
import base64
import contextlib
import json
from collections.abc import AsyncIterator
from typing import Any

MARK = b"nearsight:"
"""Starts each line, since a login shell may print its own."""
LONGEST_LINE = 2**28
PIECE = 2**18


class HostChannel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self.tunnels: dict[int, asyncio.StreamWriter] = {}
        """Where the bytes of each tunnelled connection go on this side."""

    def send(self, *message: object) -> None:
        if not self._writer.is_closing():
            self._writer.write(MARK + json.dumps(message).encode() + b"\n")

    async def messages(self) -> AsyncIterator[list[Any]]:
        """Until the other end has gone. Tunnelled bytes are passed on, and not yielded."""
        try:
            while (line := await self._reader.readline()).endswith(b"\n"):
                if MARK not in line:
                    continue
                match message := json.loads(line.partition(MARK)[2]):
                    case ["bytes", tunnel, data]:
                        self._deliver(tunnel, base64.b64decode(data))
                    case _:
                        yield message
        finally:
            for writer in self.tunnels.values():
                writer.close()

    def _deliver(self, tunnel: int, data: bytes) -> None:
        """No bytes at all mean that the connection has closed."""
        if not data and tunnel in self.tunnels:
            self.tunnels.pop(tunnel).close()
        elif tunnel in self.tunnels and not self.tunnels[tunnel].is_closing():
            self.tunnels[tunnel].write(data)

    async def carry(self, tunnel: int, reader: asyncio.StreamReader) -> None:
        """Send on all that a connection says."""
        with contextlib.suppress(OSError):
            while data := await reader.read(PIECE):
                self.send("bytes", tunnel, base64.b64encode(data).decode())
                await self._writer.drain()
        self.send("bytes", tunnel, "")
        self._deliver(tunnel, b"")


async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while data := await reader.read(PIECE):
            writer.write(data)
            await writer.drain()
