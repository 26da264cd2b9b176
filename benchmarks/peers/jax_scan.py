"""The whole run as one jitted JAX scan, in one process. Arrays are indexed by agent, then copy."""

import math
import os
import time
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from . import task

COPIES = (65536, 131072, 262144)


class Run(NamedTuple):
    q: Array
    visits: Array
    bits: Array
    machines: Array  # status << 2 | load, which needs no division to take apart
    views: Array


def xorshift(bits: Array) -> Array:
    """A generator per machine and copy: jax.random's default halves the rate of the whole run."""
    bits ^= bits << 13
    bits ^= bits >> 17
    return bits ^ bits << 5


def chance(table: list[list[float]], row: Array, column: Array) -> Array:
    """`table[row][column]` out of 2**16, by selects, which vectorise better than a gather."""
    result = jnp.uint32(0)
    for (i, j), p in np.ndenumerate(table):
        if p:
            result = jnp.where((row == i) & (column == j), jnp.uint32(round(p * 2**16)), result)
    return result


def around(x: Array, base: int) -> Array:
    """The left, own and right values as the digits of one number."""
    return base * base * jnp.roll(x, 1, 0) + base * x + jnp.roll(x, -1, 0)


def look_up(table: Array, index: Array) -> Array:
    return table.ravel().at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def step(machines: Array, actions: Array, bits: Array) -> Array:
    status, load = machines >> 2, machines & 3
    worsens = bits >> 16 < chance(task.WORSEN, status, jnp.roll(status, 1, 0))
    advances = bits & 0xFFFF < chance(task.ADVANCE, status, load)
    load = jnp.where((status == task.DEAD) | (load == task.SUCCESS), task.IDLE, load + advances)
    return jnp.where(actions == 1, 0, (status + worsens) << 2 | load)


def learn(q: Array, visits: Array, entries: Array, targets: Array) -> tuple[Array, Array]:
    """Move each entry once, towards the mean target of the copies that visited it."""
    # Imaginary parts count the visits, so one scatter does the work of two.
    slots = jnp.zeros(q.size, jnp.complex64).at[entries.ravel()]
    pairs = lax.complex(targets, 1.0).ravel()
    sums = slots.add(pairs, mode="promise_in_bounds", wrap_negative_indices=False)
    sums = lax.psum(sums, "copies").reshape(q.shape)
    visits += sums.imag
    # The cap stops many visits in one tick from overshooting their mean.
    rate = jnp.exp(task.STEP_SIZE_POWER * jnp.log(jnp.maximum(visits, 1)))
    rate = jnp.minimum(rate, 1 / jnp.maximum(sums.imag, 1))
    return q + rate * (sums.real - sums.imag * q), visits


def tick(limit: Array, run: Run, _: None) -> tuple[Run, None]:
    first_row = jnp.arange(len(run.q))[:, None] * task.VIEWS
    explore = xorshift(run.bits)
    bits = xorshift(explore)
    greedy = (run.q.argmax(2) >> 1 & 1).astype(jnp.uint8)
    actions = look_up(greedy, first_row + run.views) ^ (explore < limit)
    machines = step(run.machines, actions, bits)
    views = around((machines - (machines >> 2)).astype(jnp.int32), 9)
    jobs = around((machines & 3 == task.SUCCESS).astype(jnp.uint8), 1)
    targets = jobs * jnp.float32(1 / 3) + look_up(task.DISCOUNT * run.q.max(2), first_row + views)
    entries = (first_row + run.views) * task.JOINT_ACTIONS + around(actions, 2)
    return Run(*learn(run.q, run.visits, entries, targets), bits, machines, views), None


def train(episodes: int, bits: Array) -> Array:
    machines, views = jnp.zeros(bits.shape, jnp.uint8), jnp.zeros(bits.shape, jnp.int32)

    def episode(run: Run, limit: Array) -> tuple[Run, None]:
        start = run._replace(machines=machines, views=views)
        return lax.scan(partial(tick, limit), start, length=task.EPISODE_TICKS)

    zeros = jnp.zeros((len(bits), task.VIEWS, task.JOINT_ACTIONS))
    limits = np.array([task.flip_chance(i / episodes) * 2**32 for i in range(episodes)], np.uint32)
    return lax.scan(episode, Run(zeros, zeros, bits, machines, views), limits)[0].q


def main() -> None:
    options = task.parser(__doc__, copies=131072, steps=100_000_000)
    options.add_argument("--devices", type=task.positive, default=os.cpu_count() or 1)
    args = task.parse(options)
    # XLA stops at 256-bit vectors unless asked.
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_prefer_vector_width=512")
    # XLA scatters on one core, so share the copies evenly among several CPU devices.
    jax.config.update("jax_num_cpu_devices", math.gcd(args.devices, args.copies))
    mesh = jax.sharding.Mesh(jax.devices("cpu"), ("copies",))
    sharded = jax.shard_map(
        partial(train, args.episodes),
        mesh=mesh,
        in_specs=jax.P(None, "copies"),
        out_specs=jax.P(),
        check_vma=False,
    )
    rng = np.random.default_rng(args.seed)
    bits = rng.integers(1, 2**32, (args.agents, args.copies), np.uint32)
    compiled = jax.jit(sharded).lower(bits).compile()
    start = time.perf_counter()
    tables = np.asarray(compiled(bits))
    task.report(args, time.perf_counter() - start, tables)


if __name__ == "__main__":
    main()
