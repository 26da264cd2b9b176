"""The launcher's connection to one host. It lives in a background thread's event loop."""

import asyncio
import base64
import contextlib
import queue
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

from agent.code_hash import hash_of_package
from launcher.hosts.channel import LONGEST_LINE, HostChannel
from nearsight.errors import BadInput, RunFailed

HELLO_SECONDS, READY_SECONDS, EXIT_SECONDS, HEARTBEAT_SECONDS = 10, 120, 3, 1


class Route(NamedTuple):
    """How a host can reach the server."""

    addresses: Sequence[str | None]
    """To try directly. None is the one that the host sees ssh come from."""
    port: int
    local_address: str
    """Where a tunnel comes out."""


class Event(NamedTuple):
    link: "HostLink"
    kind: str
    content: Sequence[Any]


class HostLink:
    def __init__(
        self, name: str, command: list[str], route: Route, events: "queue.Queue[Event]"
    ) -> None:
        self.name, self._command, self._route, self._events = name, command, route, events
        self.layers: list[str] = []
        self.direct = False
        self._process: asyncio.subprocess.Process | None = None
        self._tasks: set[asyncio.Task[Any]] = set()

    async def open(self) -> None:
        """Start the runner, check its version, and wait until it is ready."""
        await self.close()
        try:
            self._process = process = await asyncio.create_subprocess_exec(
                *self._command,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                limit=LONGEST_LINE,
                start_new_session=True,  # So Ctrl-C is ours, and ssh cannot ask for a password.
            )
        except OSError as error:
            raise BadInput(f"Cannot run {self._command[0]}: {error.strerror}.") from None
        assert process.stdin and process.stdout and process.stderr
        self.channel, self._printed = HostChannel(process.stdout, process.stdin), b""
        self._messages = self.channel.messages()
        self._printing = self._spawn(self._keep_last_words(process.stderr))
        its_version, its_code = await self._next(HELLO_SECONDS)
        if its_version != (ours := version("nearsight")):
            raise RunFailed(f"Host {self.name} has Nearsight {its_version}, and this is {ours}.")
        if its_code != hash_of_package():
            raise RunFailed(f"Host {self.name} has Nearsight {ours} too, but with other code.")
        self.channel.send("connect", self._route.addresses, self._route.port)
        self.layers, self.direct = await self._next(READY_SECONDS)
        self._spawn(self._listen())
        self._spawn(self._beat())

    async def close(self) -> None:
        if process := self._process:
            self._process = None
            assert process.stdin
            process.stdin.close()
            for stop in (process.terminate, process.kill):  # srun passes on only the first.
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), EXIT_SECONDS)
                    break
                with contextlib.suppress(ProcessLookupError):
                    stop()
            for task in self._tasks:
                task.cancel()

    async def _next(self, seconds: float) -> list[Any]:
        try:
            return (await asyncio.wait_for(anext(self._messages), seconds))[1:]
        except TimeoutError:
            assert self._process
            self._process.terminate()
            raise RunFailed(
                f"Host {self.name} did not answer in {seconds} s. {self._said}".strip()
            ) from None
        except StopAsyncIteration:
            await asyncio.wait([self._printing], timeout=1)
        if "No module named 'launcher'" in self._said:
            cause = "lacks Nearsight. Install it there, or name its Python with --python"
        elif "No module named 'launcher.hosts'" in self._said:
            cause = f"has an older Nearsight than {version('nearsight')}"
        else:
            cause = f"could not start Nearsight. {self._said.rstrip('.')}"
        raise RunFailed(f"Host {self.name} {cause}.")

    @property
    def _said(self) -> str:
        return self._printed.decode(errors="replace").strip()

    async def _keep_last_words(self, errors: asyncio.StreamReader) -> None:
        while data := await errors.read(2**16):
            self._printed = (self._printed + data)[-2000:]

    async def _listen(self) -> None:
        async for kind, *content in self._messages:
            if kind == "open":
                await self._open_tunnel(*content)
            elif kind == "log":
                self._events.put(Event(self, kind, [content[0], base64.b64decode(content[1])]))
            else:
                self._events.put(Event(self, kind, content))
        self._events.put(Event(self, "lost", [self._said]))

    async def _open_tunnel(self, tunnel: int) -> None:
        reader, writer = await asyncio.open_connection(self._route.local_address, self._route.port)
        self.channel.tunnels[tunnel] = writer
        self._spawn(self.channel.carry(tunnel, reader))

    async def _beat(self) -> None:
        while True:
            self.channel.send("heartbeat")
            await asyncio.sleep(HEARTBEAT_SECONDS)

    def _spawn(self, work: Any) -> "asyncio.Task[Any]":
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task
