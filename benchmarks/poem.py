"""PoEM: the cost of an EM step, the standard benchmarks, and learning from logs on rescue.

python -m benchmarks poem [speed | dpomdp FOLDER [NAME]... | rescue [EPISODES]]
"""

import itertools
import tempfile
import time
from pathlib import Path

import numpy as np

from agent.controllers import em
from agent.controllers.controller import Controller, normalised
from agent.controllers.forward_backward import Forward, Histories
from agent.controllers.logs import pack_logs
from launcher.clusters.in_process import InProcess
from launcher.controllers.exact_value import exact_value
from launcher.controllers.saved import saved_controllers, saved_logs
from launcher.experiments.given import GivenSettings
from launcher.experiments.planning import make_plan
from launcher.results.summary import interval
from launcher.runs import lifecycle
from launcher.runs.saved_agents import SavedAgents
from nearsight.run_folder import RunFolder
from nearsight.system.process import keep_freed_memory

HAND_WRITTEN = str(Path(__file__).parents[1] / "examples" / "controllers" / "rescue.toml")
PROBLEMS = ("dectiger", "broadcastChannel", "recycling", "boxPushingUAI07", "Mars")
DISCOUNT = 0.99


def main(part="speed", *arguments):
    {"speed": speed, "dpomdp": dpomdp, "rescue": rescue}[part](*arguments)


def made_up(nodes, episodes, ticks, actions=3, observations=4):
    """A random controller, with histories and rewards under uniformly random actions."""
    rng, shape = np.random.default_rng(0), (episodes, ticks)
    shapes = nodes, (nodes, actions), (actions, observations, nodes, nodes)
    tables = (normalised(1 + rng.random(each)) for each in shapes)
    histories = Histories.observing(
        rng.integers(observations, size=shape, dtype=np.uint32),
        observations,
        rng.integers(actions, size=shape, dtype=np.uint8),
        np.full(shape, 1 / actions, np.float32),
    )
    controller = Controller(*tables, tuple(map(str, range(nodes))))
    return controller, histories, rng.random(shape, np.float32)


def compiled_step(controller, histories, rewards):
    forward, update = Forward(controller, histories), em.Plain(controller, 0)
    update.add(forward, em.Weights([forward.log_ratios()], DISCOUNT), rewards)
    return update.result().tables


def numpy_step(controller, histories, rewards):
    """The same single sweep, vectorised over episodes."""
    rows, done = histories.moves.T[1:].astype(np.intp), histories.actions.T.astype(np.intp)
    (ticks, episodes), nodes = done.shape, len(controller.start)
    moves, choices = controller.move.reshape(-1, nodes, nodes), controller.choice.T.copy()
    alpha, c = np.empty((ticks, episodes, nodes)), np.empty((ticks, episodes))
    for tick in range(ticks):
        reached = controller.start
        if tick:
            reached = np.einsum("ei,eij->ej", alpha[tick - 1], moves.take(rows[tick - 1], axis=0))
        joint = reached * choices.take(done[tick], axis=0)
        c[tick] = np.einsum("ej->e", joint)
        alpha[tick] = joint / c[tick, :, None]
    logs = np.log(c / histories.probabilities.T).cumsum(axis=0)
    logs += np.arange(ticks)[:, None] * np.log(DISCOUNT)
    sigma = np.exp(logs - logs.max()) * rewards.T
    future, ahead = np.empty_like(alpha), np.empty_like(alpha)
    for tick in reversed(range(ticks)):
        future[tick] = sigma[tick, :, None]
        if tick < ticks - 1:
            future[tick] += np.einsum("eij,ej->ei", moves.take(rows[tick], axis=0), ahead[tick + 1])
        ahead[tick] = choices.take(done[tick], axis=0) * future[tick] / c[tick, :, None]
    posterior = alpha * future
    choice = posterior.reshape(-1, nodes).T @ np.eye(len(choices)).take(done.ravel(), axis=0)
    masks = (rows == row for row in range(len(moves)))
    move = (moves * [alpha[:-1][mask].T @ ahead[1:][mask] for mask in masks]).reshape(
        controller.move.shape
    )
    return [normalised(each) for each in (posterior[0].sum(axis=0), choice, move)]


def cpu_seconds(step, *arguments):
    times = []
    for _ in range(5):
        started = time.process_time()
        step(*arguments)
        times.append(time.process_time() - started)
    return min(times)


def speed(episodes=1000):
    keep_freed_memory()  # As in an agent's process. It helps both sides.
    print("nodes  episodes  ticks  ns a decision  times numpy's speed")
    for nodes, ticks in itertools.product((4, 8, 13), (30, 100, 1000)):
        case = made_up(nodes, episodes, ticks)
        ours, theirs = (cpu_seconds(step, *case) for step in (compiled_step, numpy_step))
        each = ours / episodes / ticks * 1e9
        print(f"{nodes:5}  {episodes:8}  {ticks:5}  {each:13.0f}  {theirs / ours:.1f}")


def run(folder, settings):
    plan = make_plan(GivenSettings().with_overrides(settings))
    return lifecycle.start(plan, folder, InProcess(), lambda server: None)


def dpomdp(folder, *names):
    for name in names or PROBLEMS:
        world = {"name": "dpomdp", "file": f"{folder}/{name}.dpomdp", "discount": 0.9}
        with tempfile.TemporaryDirectory() as out:
            started = time.process_time()
            run(Path(out), {"world": world, "learner.name": "poem"})
            seconds, saved = time.process_time() - started, SavedAgents(RunFolder.open(Path(out)))
            value = exact_value(saved.plan.world, saved_controllers(saved))
        bound = saved.plan.world.full_sight_bound()
        print(
            f"{name}: exact value {value:.4f}, bound {bound:.2f}, {seconds:.0f} s of CPU",
            flush=True,
        )


def gain_from_logs(folder, seed, episodes):
    """Both runs have one seed, so both controllers are scored on the same victims."""
    common = {"seed": seed, "world.name": "rescue", "learner.file": HAND_WRITTEN}
    common |= {"evaluation.episodes": 20_000, "training.copies": 4000}
    recording = {"learner.noise": 0.1, "training.record": True, "training.steps": 70 * episodes}
    before = run(folder / "record", common | recording | {"learner.name": "controller"})
    saved, logs = SavedAgents(RunFolder.open(folder / "record")), folder / "logs.npz"
    logs.write_bytes(pack_logs(saved_logs(saved), saved.plan.briefs()))
    after = run(folder / "learn", common | {"learner.name": "poem", "learner.logs": str(logs)})
    return before, after


def rescue(episodes=320_000):
    gains = []
    for seed in range(5, 10):  # The thresholds of the update were chosen on seeds 0 to 4.
        with tempfile.TemporaryDirectory() as folder:
            before, after = gain_from_logs(Path(folder), seed, int(episodes))
        gains.append(after["value"] - before["value"])
        print(f"seed {seed}: {before['value']:.4f} to {after['value']:.4f}", flush=True)
    low, high = interval(float(np.mean(gains)), gains)
    print(f"gain {np.mean(gains):.4f} (95%: {low:.4f} to {high:.4f})")
