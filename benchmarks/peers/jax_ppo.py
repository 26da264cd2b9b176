"""Nearsight's ppo, with its default settings, as one jitted JAX program for the SysAdmin ring."""

import json
import os
import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from . import task
from .jax_scan import around, step, xorshift

HIDDEN, MINIBATCHES, LEARNING_RATE, ENTROPY, LAMBDA, CLIP = 32, 32, 0.004, 0.02, 0.8, 0.2
VALUE_WEIGHT, SLOWEST_TRACKING = 0.5, 0.05
Weights = list[Array]
# A view has only 729 values, so inputs are looked up: one-hot status and load of three machines.
DIGITS = np.array(np.unravel_index(np.arange(task.VIEWS), [3] * 6)).T
ONE_HOT = (DIGITS[:, :, None] == np.arange(3)).reshape(task.VIEWS, -1).astype(np.float32)


def first_weights(rng: np.random.Generator, agents: int) -> Weights:
    layers = [
        (18, HIDDEN, 6**-0.5),
        (HIDDEN, HIDDEN, HIDDEN**-0.5),
        (HIDDEN, 3, HIDDEN**-0.5 / 100),
    ]
    weights = [
        rng.uniform(-bound, bound, (agents, rows, outputs)).astype(np.float32)
        for inputs, outputs, bound in layers
        for rows in (inputs, 1)
    ]
    weights[0][:, :6] = weights[0][:, 12:] = 0
    return weights


def network(weights: Weights, views: Array) -> Array:
    """One agent's two scores and its value, for each view."""
    x = jnp.asarray(ONE_HOT)[views]
    for matrix, bias in (weights[:2], weights[2:4]):
        x = x @ matrix + bias
        x = jax.nn.relu(x * lax.rsqrt((x * x).mean(1, keepdims=True) + 1e-5))
    return x @ weights[4] + weights[5]


def loss(weights: Weights, batch: tuple[Array, ...], entropy_weight: Array) -> Array:
    views, actions, old_logs, advantages, targets = batch
    outputs = network(weights, views)
    logs = jax.nn.log_softmax(outputs[:, :2])
    ratio = jnp.exp(jnp.where(actions, logs[:, 1], logs[:, 0]) - old_logs)
    gain = jnp.minimum(ratio * advantages, ratio.clip(1 - CLIP, 1 + CLIP) * advantages)
    entropy = -(jnp.exp(logs) * logs).sum(1)
    return (VALUE_WEIGHT * (outputs[:, 2] - targets) ** 2 - gain - entropy_weight * entropy).mean()


def learn(remaining: Array, order: Array, agent: tuple, rollout: tuple[Array, ...]) -> tuple:
    """One agent's update from one episode."""
    weights, first, second, (episodes, mean, deviation) = agent
    views, actions, old_logs, rewards, values, last = rollout
    values, last = values * deviation + mean, last * deviation + mean

    def back(carry: tuple[Array, Array], tick: tuple[Array, Array]) -> tuple:
        (ahead, value), (reward, earlier) = carry, tick
        ahead = reward + task.DISCOUNT * (value + LAMBDA * (ahead - value))
        return (ahead, earlier), ahead

    returns = lax.scan(back, (last, last), (rewards, values), reverse=True)[1]
    advantages = returns - values
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    rate, shift = jnp.maximum(SLOWEST_TRACKING, 1 / (episodes + 1)), returns.mean() - mean
    spread = jnp.sqrt((1 - rate) * (deviation**2 + rate * shift**2) + rate * returns.var())
    scale, offset = (
        jnp.where(episodes, deviation / spread, 1),
        (episodes > 0) * rate * shift / spread,
    )
    weights = [*weights[:4], *(each.at[:, 2].multiply(scale) for each in weights[4:])]
    weights[5] = weights[5].at[:, 2].add(-offset)
    mean += rate * shift

    def adam(state: tuple, batch: tuple[Array, ...]) -> tuple:
        weights, first, second, steps = state
        gradients = jax.grad(loss)(weights, batch, ENTROPY * remaining)
        first = [0.9 * m + 0.1 * g for m, g in zip(first, gradients, strict=True)]
        second = [0.999 * v + 0.001 * g * g for v, g in zip(second, gradients, strict=True)]
        size = LEARNING_RATE * remaining / (1 - 0.9**steps)
        weights = [
            w - size * m / (jnp.sqrt(v / (1 - 0.999**steps)) + 1e-5)
            for w, m, v in zip(weights, first, second, strict=True)
        ]
        return (weights, first, second, steps + 1), None

    samples = views, actions, old_logs, advantages, (returns - mean) / spread
    batches = tuple(each.ravel()[order].reshape(MINIBATCHES, -1) for each in samples)
    state = lax.scan(adam, (weights, first, second, 1 + episodes * MINIBATCHES), batches)[0]
    return *state[:3], (episodes + 1, mean, spread)


def episode(state: tuple, schedule: tuple[Array, Array]) -> tuple:
    agents, bits = state

    def tick(world: tuple[Array, ...], _: None) -> tuple:
        machines, views, bits = world
        outputs, draws = jax.vmap(network)(agents[0], views), xorshift(bits)
        logs = jax.nn.log_softmax(outputs[..., :2])
        actions = draws / np.float32(2**32) < jnp.exp(logs[..., 1])
        machines = step(machines, actions, bits := xorshift(draws))
        rewards = around((machines & 3 == task.SUCCESS).astype(jnp.float32), 1) / 3
        taken = jnp.where(actions, logs[..., 1], logs[..., 0])
        after = around((machines - (machines >> 2)).astype(jnp.int32), 9)
        return (machines, after, bits), (views, actions, taken, rewards, outputs[..., 2])

    start = jnp.zeros(bits.shape, jnp.uint8), jnp.zeros(bits.shape, jnp.int32), bits
    (_, views, bits), ticks = lax.scan(tick, start, length=task.EPISODE_TICKS)
    last = jax.vmap(network)(agents[0], views)[..., 2]
    rollout = *(each.swapaxes(0, 1) for each in ticks), last
    return (jax.vmap(partial(learn, *schedule))(agents, rollout), bits), None


def main() -> None:
    args = task.parse(task.parser(__doc__, copies=2048, steps=3_000_000))
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_prefer_vector_width=512")
    rng, samples = np.random.default_rng(args.seed), args.copies * task.EPISODE_TICKS
    weights = first_weights(rng, args.agents)
    zeros = [np.zeros_like(each) for each in weights]
    agents = weights, zeros, zeros, tuple(np.zeros((3, args.agents), np.float32))
    bits = rng.integers(1, 2**32, (args.agents, args.copies), np.uint32)
    orders = np.array([rng.permutation(samples) for _ in range(args.episodes)], np.int32)
    schedule = 1 - np.arange(args.episodes, dtype=np.float32) / args.episodes, orders
    train = jax.jit(partial(lax.scan, episode)).lower((agents, bits), schedule).compile()
    start = time.perf_counter()
    weights = jax.block_until_ready(train((agents, bits), schedule))[0][0][0]
    seconds = time.perf_counter() - start
    scores = np.asarray(jax.vmap(network, (0, None))(weights, np.arange(task.VIEWS)))
    result = {
        "agent_steps_per_second": args.episodes * samples * args.agents / seconds,
        "value": task.evaluate(scores[..., :2].argmax(2).astype(np.uint8)),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
