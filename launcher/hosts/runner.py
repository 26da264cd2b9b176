"""Runs on another host: starts its agents confined, and joins them to the server.

A confined agent has no network, so it connects to a Unix socket here, and its bytes are passed on
as they are. They stay encrypted from the agent to the server. This process ends when its input
closes or falls silent, and its agents and files go with it.
"""

import asyncio
import base64
import contextlib
import itertools
import os
import socket
import sys
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

from agent.code_hash import hash_of_package
from agent.forking.order import Order
from launcher.clusters.forkserver_client import ForkServer
from launcher.hosts.channel import LONGEST_LINE, HostChannel, relay
from nearsight.errors import RunFailed
from nearsight.plugin_code import Code
from nearsight.protocol.sockets import GREETING, first_byte_from

POLL_SECONDS, PROBE_SECONDS, FIRST_PATIENCE = 0.05, 2, 600


class Runner:
    def __init__(self, channel: HostChannel, fork_server: ForkServer) -> None:
        self._channel, self._fork_server = channel, fork_server
        self._socket = fork_server.folder / "socket"
        self._server: tuple[str, int] | None = None
        """None if it can be reached only through the channel."""
        self._logs_sent: dict[int, int] = {}
        self._tunnel_numbers = itertools.count()
        self._heard, self._patience, self._ready = time.monotonic(), FIRST_PATIENCE, False

    async def obey(self) -> None:
        async for kind, *content in self._channel.messages():
            self._heard = time.monotonic()
            if kind == "connect":
                await self._connect(*content)
            elif kind == "learner":
                self._take_learner(*content)
            elif kind == "start":
                self._start(*content)

    async def report(self) -> None:
        while time.monotonic() - self._heard < self._patience:
            await asyncio.sleep(POLL_SECONDS)
            exits = list(self._fork_server.exits()) if self._ready else []
            self.send_logs()
            for incarnation, code, _ in exits:
                self._channel.send("exit", incarnation, code)

    def send_logs(self) -> None:
        for agent, sent in self._logs_sent.items():
            if (file := self._log(agent)).exists() and file.stat().st_size > sent:
                with file.open("rb") as log:
                    log.seek(sent)
                    self._logs_sent[agent] += len(new := log.read(2**24))
                self._channel.send("log", agent, base64.b64encode(new).decode())

    async def _connect(self, addresses: list[str | None], port: int) -> None:
        """None stands for the address that ssh came from."""
        came_from = os.environ.get("SSH_CONNECTION", "").partition(" ")[0]
        for address in filter(None, (each or came_from for each in addresses)):
            if not self._server and first_byte_from(address, port, PROBE_SECONDS) == GREETING:
                self._server = address, port
        await asyncio.start_unix_server(self._join, self._socket, backlog=4096)
        self._channel.send("ready", self._fork_server.layers, self._server is not None)
        self._heard, self._ready = time.monotonic(), True

    def _take_learner(
        self, name: str, files: dict[str, str], confined: bool, patience: int
    ) -> None:
        self._learner, self._confined, self._patience = name, confined, patience
        if files:
            code = Code(
                Path(), {Path(path): base64.b64decode(data) for path, data in files.items()}
            )
            own_file = code.copy_to(self._fork_server.folder / "code")
            self._learner = f"{own_file}:{name.rpartition(':')[2]}"

    def _start(self, agent: int, incarnation: str, keys: dict[str, Any]) -> None:
        self._logs_sent.setdefault(agent, 0)
        arguments = f"ipc://{self._socket}", keys, keys["name"], incarnation, self._learner
        greeting = f"Agent {keys['name']} on {socket.gethostname()} started"
        order = Order(
            "agent", arguments, self._log(agent), self._confined, [self._socket], greeting
        )
        self._fork_server.fork(self._learner, {incarnation: order})

    def _log(self, agent: int) -> Path:
        return self._fork_server.folder / f"agent-{agent}.log"

    async def _join(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
            if self._server:
                from_server, to_server = await asyncio.open_connection(*self._server)
                await asyncio.gather(relay(reader, to_server), relay(from_server, writer))
            else:
                self._channel.tunnels[tunnel := next(self._tunnel_numbers)] = writer
                self._channel.send("open", tunnel)
                await self._channel.carry(tunnel, reader)


async def main() -> None:
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(LONGEST_LINE)
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
    pipe, protocol = await loop.connect_write_pipe(asyncio.streams.FlowControlMixin, sys.stdout)
    channel = HostChannel(reader, asyncio.StreamWriter(pipe, protocol, None, loop))
    channel.send("hello", version("nearsight"), hash_of_package())
    with ForkServer() as fork_server:
        runner = Runner(channel, fork_server)
        tasks = map(asyncio.create_task, (runner.obey(), runner.report()))
        ended, _ = await asyncio.wait(list(tasks), return_when=asyncio.FIRST_COMPLETED)
        runner.send_logs()
        ended.pop().result()


if __name__ == "__main__":
    try:
        asyncio.run(main())
    except RunFailed as failure:
        sys.exit(str(failure))
