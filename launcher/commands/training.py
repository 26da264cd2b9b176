"""run, resume, evaluate and solve."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from launcher.clusters.forkserver_client import ForkServer
from launcher.commands.options import (
    Answer,
    AsJson,
    File,
    Folder,
    Out,
    Sets,
    TrustCode,
    answering,
    opened,
)
from launcher.experiments.given import GivenSettings, parse_overrides
from nearsight.system.process import gc_frozen_imports

if TYPE_CHECKING:
    from launcher.clusters.cluster import Cluster

app = typer.Typer()

InProcessFlag = Annotated[
    bool, typer.Option("--in-process", help="Use no sockets or other processes. Same result.")
]
TensorBoardFlag = Annotated[
    bool, typer.Option("--tensorboard", help="Write the learning curve to DIR/logs/tensorboard.")
]


@app.command()
def run(
    file: File = None,
    sets: Sets = None,
    out: Out = None,
    in_process: InProcessFlag = False,
    tensorboard: TensorBoardFlag = False,
    as_json: AsJson = False,
) -> None:
    """Train and evaluate on a local cluster, with one process per agent."""
    given = GivenSettings.read(file, parse_overrides(sets or []))
    with answering(as_json, show_summary) as answer, local_cluster(in_process) as cluster:
        from launcher.clusters import progress
        from launcher.experiments import planning
        from launcher.runs import lifecycle

        with progress.watching(timed=not in_process) as watch:
            plan = planning.make_plan(given, cluster.inspector)
            answer |= lifecycle.start(plan, out, logged(cluster, tensorboard), watch)


@app.command()
def resume(
    folder: Folder,
    sets: Sets = None,
    in_process: InProcessFlag = False,
    tensorboard: TensorBoardFlag = False,
    trust_code: TrustCode = False,
    as_json: AsJson = False,
) -> None:
    """Go on from a run's last checkpoint. A larger training.steps extends it."""
    with answering(as_json, show_summary) as answer, local_cluster(in_process) as cluster:
        from launcher.clusters import progress
        from launcher.runs import lifecycle

        overrides, run = parse_overrides(sets or []), opened(folder, trust_code)
        with progress.watching(timed=not in_process) as watch:
            answer |= lifecycle.resume(run.folder, overrides, logged(cluster, tensorboard), watch)


@app.command()
def evaluate(
    folder: Folder,
    sets: Sets = None,
    in_process: InProcessFlag = False,
    trust_code: TrustCode = False,
    as_json: AsJson = False,
) -> None:
    """Score a run's saved policies. Another seed gives other episodes."""
    with answering(as_json, show_summary) as answer, local_cluster(in_process) as cluster:
        from launcher.clusters import progress
        from launcher.runs import lifecycle

        overrides, run = parse_overrides(sets or []), opened(folder, trust_code)
        with progress.watching(timed=not in_process) as watch:
            answer |= lifecycle.evaluate(run.folder, overrides, cluster, watch)


@app.command()
def solve(file: File = None, sets: Sets = None, as_json: AsJson = False) -> None:
    """Work out the exact optimum for one controller that sees everything."""
    from environment_server.worlds.solver import Solver
    from launcher.experiments.planning import make_world

    with answering(as_json, lambda found: print(f"optimum {found['optimum']:.6f}")) as answer:
        world, _ = make_world(GivenSettings.read(file, parse_overrides(sets or [])))
        answer |= {"optimum": Solver(world).optimum(), "agents": len(world.layout.agents)}


def show_summary(summary: Answer) -> None:
    from launcher.results.printing import print_summary

    print_summary(summary)


def logged(cluster: "Cluster", tensorboard: bool) -> "Cluster":
    from launcher.clusters.tensorboard import WithTensorBoard

    return WithTensorBoard(cluster) if tensorboard else cluster


@contextlib.contextmanager
def local_cluster(in_process: bool) -> Iterator["Cluster"]:
    with contextlib.nullcontext() if in_process else ForkServer().start() as fork_server:
        with gc_frozen_imports():  # Meanwhile the fork server loads on another core.
            from launcher.clusters import progress  # noqa: F401
            from launcher.clusters.in_process import InProcess
            from launcher.clusters.local import LocalCluster
            from launcher.runs import lifecycle  # noqa: F401
        yield LocalCluster(fork_server) if fork_server else InProcess()
