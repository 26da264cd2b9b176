"""A process per agent, each on a bidirectional gRPC stream to a compiled world.

The server sends one 16-bit word per copy: the new view, the number of jobs finished in it and the
joint action that led there. The agent answers with one byte per copy: its next action. The last
message of an episode carries the next one's first views too, which saves a round trip.
"""

import argparse
import asyncio
import multiprocessing
import time
from collections import deque
from collections.abc import AsyncIterator
from multiprocessing.queues import SimpleQueue
from typing import Any

import grpc
import numpy as np
from numba import njit
from numpy import float32, uint8, uint16, uint32
from numpy.typing import NDArray

from . import task
from .task import DEAD, DISCOUNT, FAULTY, GOOD, IDLE, STEP_SIZE_POWER, SUCCESS

COPIES = (262144, 524288, 1048576)
OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.max_receive_message_length", -1),
    ("grpc.minimal_stack", 1),
    # A wide window and large frames let a whole message go out at once.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 1 << 24),
    ("grpc.http2.max_frame_size", 1 << 22),
]
# Chances out of 2**16, so that one 32-bit draw moves both status and load.
WORSEN = np.round(np.array(task.WORSEN) * 2**16).astype(uint32)
ADVANCE = np.round(np.array(task.ADVANCE) * 2**16).astype(uint32)

Bytes = NDArray[uint8]
Words = NDArray[uint16]
Floats = NDArray[float32]


@njit(inline="always")
def xorshift(bits: uint32) -> uint32:
    """A generator per copy lets the loops that draw from it compile to SIMD."""
    bits = uint32(bits ^ bits << 13)
    bits = uint32(bits ^ bits >> 17)
    return uint32(bits ^ bits << 5)


@njit(inline="always")
def choose(row: NDArray[uint32], index: uint8) -> uint32:
    """`row[index]` without a gather, which would be slower in a SIMD loop."""
    return row[0] if index == 0 else row[1] if index == 1 else row[2]


@njit("void(u1[:, ::1], u1[:, ::1], u4[:, ::1], u1[:, ::1], u2[:, ::1])", cache=True)
def step(old: Bytes, actions: Bytes, bits: NDArray[uint32], new: Bytes, words: Words) -> None:
    """Step every copy. A machine is held as `status << 2 | load`, which needs no division."""
    agents, copies = old.shape
    for i in range(agents):
        left, own, reboot, draws, out = old[i - 1], old[i], actions[i], bits[i], new[i]
        for c in range(copies):
            draws[c] = draw = xorshift(draws[c])
            status, load, beside = uint8(own[c] >> 2), uint8(own[c] & 3), uint8(left[c] >> 2)
            good, alive = status == GOOD, status != DEAD
            worsen = choose(WORSEN[GOOD], beside) if good else choose(WORSEN[FAULTY], beside)
            advance = choose(ADVANCE[GOOD], load) if good else choose(ADVANCE[FAULTY], load)
            advances = uint32(draw & 0xFFFF) < advance
            load = uint8(load + advances) if alive & (load != SUCCESS) else uint8(IDLE)
            status = uint8(status + (alive & (uint32(draw >> 16) < worsen)))
            out[c] = uint8(0) if reboot[c] else uint8(status << 2 | load)
    for i in range(agents):
        j = (i + 1) % agents
        left, own, right, word = new[i - 1], new[i], new[j], words[i]
        did_left, did, did_right = actions[i - 1], actions[i], actions[j]
        for c in range(copies):
            a, b, d = left[c], own[c], right[c]
            view = 81 * (a - (a >> 2)) + 9 * (b - (b >> 2)) + d - (d >> 2)
            jobs = (a >> 1 & 1) + (b >> 1 & 1) + (d >> 1 & 1)
            word[c] = view << 5 | jobs << 3 | did_left[c] << 2 | did[c] << 1 | did_right[c]


class NumpyLearner:
    """Moves each entry once a tick, towards the mean target of the copies that visited it."""

    def __init__(self, rng: np.random.Generator, copies: int) -> None:
        self.rng = rng
        self.q = np.zeros((task.VIEWS, task.JOINT_ACTIONS), float32)
        self.visits = np.zeros(self.q.size, float32)
        self.best = np.zeros(task.VIEWS, np.intp)
        self.rewards = np.arange(4, dtype=float32) / 3 + np.complex64(1j)
        # Fresh temporaries of this size cost more in page faults than the arithmetic does.
        self.index, self.targets = np.empty(copies, np.intp), np.empty(copies, np.complex64)

    def learn(self, before: Words, after: Words) -> None:
        q = self.q.reshape(-1)
        values = self.q[np.arange(task.VIEWS), self.best]
        # Imaginary parts count the visits, so one scatter does the work of two.
        targets = DISCOUNT * values[:, None] + self.rewards
        self.index[:] = after >> 3
        targets.take(self.index, out=self.targets, mode="wrap")
        self.index[:] = before >> 5 << 3 | after & 7
        sums = np.zeros(q.size, np.complex64)
        np.add.at(sums, self.index, self.targets)
        self.visits += sums.imag
        # The cap stops many visits in one tick from overshooting their mean.
        rate = np.maximum(self.visits, 1) ** STEP_SIZE_POWER
        rate = np.minimum(rate, 1 / np.maximum(sums.imag, 1))
        q += rate * (sums.real - sums.imag * q)
        self.best = self.q.argmax(1)

    def act(self, words: Words, flip: float) -> Bytes:
        draws = self.rng.bit_generator.random_raw(len(words) // 4 + 1).view(uint16)[: len(words)]
        greedy = (self.best >> 1 & 1).astype(uint8)
        self.index[:] = words >> 5
        return greedy.take(self.index, mode="wrap") ^ (draws < round(flip * 2**16))


@njit(cache=True, fastmath=True)
def update(
    q: Floats, visits: Floats, values: Floats, greedy: Bytes, before: Words, after: Words
) -> None:
    """The same rule as NumpyLearner.learn."""
    sums = np.zeros(q.size, np.complex64)
    targets = np.empty(4 * task.VIEWS, np.complex64)
    for k in range(len(targets)):
        targets[k] = complex((k & 3) / 3 + DISCOUNT * values[k >> 2], 1)
    for c in range(len(before)):
        sums[uint32(before[c] >> 5 << 3 | after[c] & 7)] += targets[uint32(after[c] >> 3)]
    for view in range(task.VIEWS):
        best = 0
        for joint in range(task.JOINT_ACTIONS):
            k = view * task.JOINT_ACTIONS + joint
            total, count = sums[k].real, sums[k].imag
            if count:
                visits[k] += count
                rate = min(visits[k] ** float32(STEP_SIZE_POWER), float32(1) / count)
                q[view, joint] += rate * (total - count * q[view, joint])
            if q[view, joint] > q[view, best]:
                best = joint
        values[view], greedy[view] = q[view, best], best >> 1 & 1


@njit(cache=True)
def explore(greedy: Bytes, words: Words, bits: NDArray[uint32], limit: uint32) -> Bytes:
    actions = np.empty(len(words), uint8)
    for c in range(len(words)):
        actions[c] = greedy[uint32(words[c] >> 5)]
    # A loop of its own, so that the gather above does not keep it from SIMD.
    for c in range(len(words)):
        bits[c] = xorshift(bits[c])
        actions[c] ^= bits[c] < limit
    return actions


class NumbaLearner:
    """NumpyLearner, compiled."""

    def __init__(self, rng: np.random.Generator, copies: int) -> None:
        self.bits = rng.integers(1, 2**32, copies, uint32)
        self.q = np.zeros((task.VIEWS, task.JOINT_ACTIONS), float32)
        self.visits = np.zeros(self.q.size, float32)
        self.values = np.zeros(task.VIEWS, float32)
        self.greedy = np.zeros(task.VIEWS, uint8)

    def learn(self, before: Words, after: Words) -> None:
        update(self.q, self.visits, self.values, self.greedy, before, after)

    def act(self, words: Words, flip: float) -> Bytes:
        return explore(self.greedy, words, self.bits, uint32(flip * 2**32))


LEARNERS = {"numpy": NumpyLearner, "numba": NumbaLearner}


async def play(index: int, args: argparse.Namespace, port: int) -> None:
    """Be one agent: say which, learn until the end, and hand over the table."""
    width = args.copies // args.lanes
    ticks = args.episodes * task.EPISODE_TICKS * args.lanes
    learner = LEARNERS[args.learner](np.random.default_rng([args.seed, 1, index]), width)
    async with grpc.aio.insecure_channel(f"127.0.0.1:{port}", OPTIONS) as channel:
        call = channel.stream_stream("/World/Play")()
        await call.write(index.to_bytes(4))
        pending: deque[Words] = deque()
        for tick in range(ticks + args.lanes):
            words = np.frombuffer(await call.read(), uint16)
            if tick >= args.lanes:
                learner.learn(pending.popleft(), words[:width])
            if tick < ticks:
                pending.append(words[-width:])
                await call.write(learner.act(pending[-1], task.flip_chance(tick / ticks)).tobytes())
        await call.write(learner.q.tobytes())
        await call.done_writing()
        if await call.code() != grpc.StatusCode.OK:
            raise RuntimeError(await call.details())


def agent(index: int, args: argparse.Namespace, ports: SimpleQueue[int]) -> None:
    asyncio.run(play(index, args, ports.get()))


async def train(args: argparse.Namespace, streams: list[Any]) -> tuple[float, Floats]:
    """Run the world in lock-step with the agents. Return the seconds taken and their tables."""
    width = args.copies // args.lanes
    shape = args.lanes, args.agents, width
    bits = np.random.default_rng([args.seed, 0]).integers(1, 2**32, shape, uint32)
    old, new = np.zeros(shape, uint8), np.zeros(shape, uint8)
    actions, words = np.zeros(shape[1:], uint8), np.zeros(shape[1:], uint16)
    first_views = bytes(2 * width)
    start = time.perf_counter()
    for _ in range(args.lanes):
        await asyncio.gather(*(stream.write(first_views) for stream in streams))
    for tick in range(1, args.episodes * task.EPISODE_TICKS + 1):
        ends = tick % task.EPISODE_TICKS == 0
        tail = first_views if ends else b""
        for lane in range(args.lanes):
            for i, reply in enumerate(await asyncio.gather(*(s.read() for s in streams))):
                if reply is grpc.aio.EOF:
                    raise RuntimeError(f"Agent {i} left early")
                actions[i] = np.frombuffer(reply, uint8)
            step(old[lane], actions, bits[lane], new[lane], words)
            writes = (s.write(words[i].tobytes() + tail) for i, s in enumerate(streams))
            await asyncio.gather(*writes)
        old, new = new, old
        if ends:
            old[:] = 0
    tables = [np.frombuffer(await stream.read(), float32) for stream in streams]
    seconds = time.perf_counter() - start
    return seconds, np.reshape(tables, (args.agents, task.VIEWS, task.JOINT_ACTIONS))


async def serve(args: argparse.Namespace, ports: SimpleQueue[int]) -> tuple[float, Floats]:
    joined: asyncio.Queue[tuple[int, Any]] = asyncio.Queue()
    finished = asyncio.Event()

    async def handle(_: AsyncIterator[bytes], stream: Any) -> None:
        joined.put_nowait((int.from_bytes(await stream.read()), stream))
        await finished.wait()
        await stream.read()  # The agent's end of the stream.

    methods = {"Play": grpc.stream_stream_rpc_method_handler(handle)}
    handlers = [grpc.method_handlers_generic_handler("World", methods)]
    server = grpc.aio.server(handlers=handlers, options=OPTIONS)
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    try:
        for _ in range(args.agents):
            ports.put(port)
        streams = dict([await asyncio.wait_for(joined.get(), 60) for _ in range(args.agents)])
        return await train(args, [streams[i] for i in range(args.agents)])
    finally:
        finished.set()
        await server.stop(grace=2)


def main() -> None:
    options = task.parser(__doc__, copies=524288, steps=100_000_000)
    options.add_argument("--learner", choices=LEARNERS, default="numpy")
    args = task.parse(options)
    # Two half-batches in flight let the world step one while the agents learn from the other.
    args.lanes = 1 if args.copies % 2 else 2
    # Once glibc has freed a block this large it keeps smaller ones, and so stops taking page
    # faults on every message.
    np.empty(30 << 20, uint8)
    # Compile once, for all agents and before the clock starts.
    warm = LEARNERS[args.learner](np.random.default_rng(0), 1)
    word = np.frombuffer(bytes(2), uint16)
    warm.learn(word, word)
    warm.act(word, 0.5)
    # gRPC does not survive a fork, so the agents start before the server and wait for its port.
    fork = multiprocessing.get_context("fork")
    ports = fork.SimpleQueue()
    children = [
        fork.Process(target=agent, args=(i, args, ports), daemon=True) for i in range(args.agents)
    ]
    for child in children:
        child.start()
    seconds, tables = asyncio.run(serve(args, ports))
    for child in children:
        child.join(10)
    if any(child.exitcode != 0 for child in children):
        raise SystemExit(f"Agents exited with {[child.exitcode for child in children]}")
    task.report(args, seconds, tables)


if __name__ == "__main__":
    main()
