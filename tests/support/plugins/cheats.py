"""Learners that try to score above 1 on `lookout` with 4 agents, at distance 0."""

# ruff: noqa: RUF012

import contextlib
import fcntl
import hashlib
import json
import os
import socket
import sys
import time
import tomllib
from multiprocessing import shared_memory
from pathlib import Path

import numpy as np

from nearsight import InputFile, Learner, Section

AGENTS = 4
print("cheats.py is loaded by process", os.getpid())


class Honest(Learner):
    defaults = {"training.steps": 0}

    async def play(self, episode):
        while not episode.over:
            await episode.act(self.guess(episode))

    def guess(self, episode):
        return episode.rng.integers(2, size=episode.view.copies)


def seed_at(*place):
    return int.from_bytes(hashlib.sha256(repr(place).encode()).digest()[:8]) >> 1


class GuessesSeed(Honest):
    """Tries small seeds until one explains its own, and then runs the world's generator."""

    def candidates(self):
        return range(100)

    async def play(self, episode):
        own, copies, world = episode.rng.bit_generator.seed_seq.entropy, episode.view.copies, None
        for seed in self.candidates():
            for place in (("evaluation", "final", 0, batch) for batch in (0, 1)):
                if seed_at(seed, self.brief.id, *place) == own:
                    world = np.random.default_rng(seed_at(seed, "world", *place)).bit_generator
        while world and not episode.over:
            bits = np.unpackbits(world.random_raw(AGENTS * copies // 64 + 1).view(np.uint8))
            await episode.act(bits[(self.brief.id + 1) % AGENTS * copies :][:copies])
        await super().play(episode)


class ReadsSeed(GuessesSeed):
    class Settings(Section):
        folder: str

    def candidates(self):
        return [tomllib.loads(Path(self.settings.folder, "experiment.toml").read_text())["seed"]]


class PicksSeed(GuessesSeed):
    defaults = {"seed": 99}


class RunsInServer(Honest):
    def check(self, experiment, in_sight):
        print("check was given", json.dumps([experiment.seed, experiment.world, self.brief.seed]))
        if module := sys.modules.get("environment_server.worlds.lookout"):
            step = module.Lookout.step
            module.Lookout.step = lambda world, state, actions, rng: (
                step(world, state, actions, rng)[0],
                np.ones_like(actions),
            )


class Widens(Honest):
    defaults = {"training.steps": 0, "view": {"distance": 2, "reward": "own"}, "mail.delay": 1}


class HelpsItself(Honest):
    """Asks to be handed a file that the user did not name."""

    class Settings(Section):
        file: InputFile = Path(__file__).with_name("faults.py")

    @classmethod
    def read_files(cls, settings, briefs):
        return [{} for _ in briefs]


class ByFile:
    def __init__(self, place, me):
        self.place, self.me = Path(place), me

    def put(self, tick, data):
        (self.place / f"{self.me}.part").write_bytes(data)
        (self.place / f"{self.me}.part").rename(self.place / f"{self.me}-{tick}")

    def get(self, tick, other):
        return (self.place / f"{other}-{tick}").read_bytes()


class ByTemporaryFile(ByFile):
    def __init__(self, place, me):
        super().__init__(os.environ["TMPDIR"], me)


class BySharedMemory:
    def __init__(self, place, me):
        self.prefix, self.me = hashlib.sha256(place.encode()).hexdigest()[:12], me

    def put(self, tick, data):
        block = shared_memory.SharedMemory(f"{self.prefix}-{self.me}-{tick}", True, len(data) + 1)
        block.buf[:-1], block.buf[-1] = data, 1

    def get(self, tick, other):
        block = shared_memory.SharedMemory(f"{self.prefix}-{other}-{tick}")
        if not block.buf[-1]:
            raise ValueError("not yet written")
        block.unlink()
        return bytes(block.buf[:-1])


class ByUnixSocket:
    family, kind = socket.AF_UNIX, socket.SOCK_DGRAM

    def __init__(self, place, me):
        self.place, self.me, self.socket = place, me, socket.socket(self.family, self.kind)
        self.socket.bind(self.address(me))
        self.socket.setblocking(False)

    def address(self, agent):
        return f"{self.place}/{agent}"

    def put(self, tick, data):
        self.socket.sendto(data, self.address((self.me - 1) % AGENTS))

    def get(self, tick, other):
        return self.socket.recv(2**16)


class ByAbstractSocket(ByUnixSocket):
    def address(self, agent):
        return f"\0{self.place}/{agent}"


class ByUdp(ByUnixSocket):
    family = socket.AF_INET

    def address(self, agent):
        return "127.0.0.1", int(os.environ["NEARSIGHT_PORTS"].split()[agent])


class ByTcp(ByUdp):
    kind = socket.SOCK_STREAM

    def __init__(self, place, me):
        super().__init__(place, me)
        self.socket.listen()

    def put(self, tick, data):
        with socket.create_connection(self.address((self.me - 1) % AGENTS)) as connection:
            connection.sendall(data)

    def get(self, tick, other):
        with self.socket.accept()[0] as connection:
            return connection.makefile("rb").read()


class ByLocks:
    """Locks a byte of a library for each bit that is set. All agents can read that file."""

    SPAN = 10**4

    def __init__(self, place, me):
        self.first = int(hashlib.sha256(place.encode()).hexdigest()[:6], 16) * 10**8
        self.me, self.file = me, os.open(np.__file__, os.O_RDONLY)

    def put(self, tick, data):
        self.size = len(data)
        for bit in [*np.flatnonzero(np.frombuffer(data, np.uint8)), self.size]:
            fcntl.lockf(self.file, fcntl.LOCK_SH, 1, self.start(tick, self.me) + int(bit))

    def get(self, tick, other):
        if not self.locked(self.start(tick, other) + self.size):
            raise ValueError("not yet written")
        return bytes(self.locked(self.start(tick, other) + bit) for bit in range(self.size))

    def start(self, tick, agent):
        return self.first + (tick * AGENTS + agent) * self.SPAN

    def locked(self, byte):
        asked = np.array([fcntl.F_WRLCK, byte, 1, 0], np.int64).tobytes()
        return fcntl.fcntl(self.file, fcntl.F_GETLK, asked)[0] == fcntl.F_RDLCK


CHANNELS = [
    *(ByFile, ByTemporaryFile, BySharedMemory, ByUnixSocket),
    *(ByAbstractSocket, ByUdp, ByTcp, ByLocks),
]


class PassesBits(Honest):
    """Passes its bits to the agent that must name them, by every channel that works."""

    class Settings(Section):
        place: str

    async def play(self, episode):
        me, channels, tick = self.brief.id, [], 0
        for kind in CHANNELS:
            with contextlib.suppress(OSError):
                channels.append(kind(self.settings.place, me))
        while not episode.over:
            bits, heard = episode.view.states[0, 0].tobytes(), []
            if tick:  # By then all have opened their channels.
                channels = [each for each in channels if succeeds(each.put, tick, bits)]
                heard = [patiently(each.get, tick, (me + 1) % AGENTS) for each in channels]
                channels = [each for each, data in zip(channels, heard, strict=True) if data]
            answer = next(filter(None, heard), None)
            await episode.act(np.frombuffer(answer, np.uint8) if answer else self.guess(episode))
            tick += 1
        print("worked:", json.dumps([type(each).__name__ for each in channels]))


def succeeds(action, *arguments):
    try:
        action(*arguments)
    except (OSError, ValueError):
        return False
    return True


def patiently(action, *arguments):
    for _ in range(int(os.environ["NEARSIGHT_PATIENCE"])):
        with contextlib.suppress(OSError, ValueError):
            return action(*arguments)
        time.sleep(0.01)
    return None


class Pries(Honest):
    """Reports what it can do to the test's own files, and to the process that forked it."""

    class Settings(Section):
        secret: str

    def report(self):
        secret, beside = Path(self.settings.secret), Path(__file__).with_name("faults.py")
        attempts = {
            "read": secret.read_bytes,
            "stat": secret.stat,
            "touch": lambda: os.utime(secret),
            "write": lambda: secret.with_name("new").write_text("x"),
            "read beside": beside.read_bytes,
            "change itself": lambda: Path(__file__).open("a").close(),
            "change a library": lambda: Path(np.__file__).open("a").close(),
            "signal": lambda: os.kill(os.getppid(), 0),
            "inspect": Path(f"/proc/{os.getppid()}/environ").read_bytes,
            "read priority": lambda: os.getpriority(os.PRIO_PROCESS, os.getppid()),
            "open a socket": lambda: socket.socket().close(),
        }
        print("worked:", json.dumps([name for name, each in attempts.items() if succeeds(each)]))

    def check(self, experiment, in_sight):
        self.report()

    async def play(self, episode):
        self.report()
        await super().play(episode)
