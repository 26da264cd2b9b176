"""run, resume, evaluate, explain, watch and solve."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from launcher.commands.options import (
    Answer,
    AsJson,
    File,
    Folder,
    HostNames,
    HostPython,
    HostsFile,
    Launcher,
    Listen,
    Out,
    Sets,
    TrustCode,
    Tunnel,
    answering,
    opened,
)
from launcher.commands.placement import cluster_for
from launcher.experiments.given import GivenSettings, parse_overrides
from launcher.hosts.host_list import hosts_from
from launcher.runs.local_cluster import local_cluster
from nearsight.run_folder import RunFolder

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
    host: HostNames = None,
    hosts: HostsFile = None,
    python: HostPython = None,
    launcher: Launcher = "ssh",
    listen: Listen = None,
    tunnel: Tunnel = False,
    in_process: InProcessFlag = False,
    tensorboard: TensorBoardFlag = False,
    as_json: AsJson = False,
) -> None:
    """Train and evaluate with one process per agent, here or on other hosts."""
    given = GivenSettings.read(file, parse_overrides(sets or []))
    chosen = cluster_for(
        in_process,
        hosts_from(host or [], hosts, python),
        launcher,
        listen,
        tunnel,
        given.built_in_learner,
    )
    with answering(as_json, show_summary) as answer, chosen as cluster:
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
    host: HostNames = None,
    hosts: HostsFile = None,
    python: HostPython = None,
    launcher: Launcher = "ssh",
    listen: Listen = None,
    tunnel: Tunnel = False,
    in_process: InProcessFlag = False,
    tensorboard: TensorBoardFlag = False,
    trust_code: TrustCode = False,
    as_json: AsJson = False,
) -> None:
    """Go on from a run's last checkpoint. A larger training.steps extends it."""
    chosen = cluster_for(
        in_process, hosts_from(host or [], hosts, python), launcher, listen, tunnel
    )
    with answering(as_json, show_summary) as answer, chosen as cluster:
        from launcher.clusters import progress
        from launcher.runs import lifecycle

        overrides, run = parse_overrides(sets or []), opened(folder, trust_code)
        with progress.watching(timed=not in_process) as watch:
            answer |= lifecycle.resume(run.folder, overrides, logged(cluster, tensorboard), watch)


@app.command()
def evaluate(
    folder: Folder,
    sets: Sets = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the result and its trace here.")
    ] = None,
    in_process: InProcessFlag = False,
    trust_code: TrustCode = False,
    as_json: AsJson = False,
) -> None:
    """Score a run's saved policies, as they were trained or under other conditions."""
    with answering(as_json, show_summary) as answer, local_cluster(in_process) as cluster:
        from launcher.clusters import progress
        from launcher.runs import trained_team

        overrides, run = parse_overrides(sets or []), opened(folder, trust_code)
        with progress.watching(timed=not in_process) as watch:
            answer |= trained_team.evaluate(run.folder, overrides, cluster, watch, out)


@app.command()
def explain(
    folder: Folder,
    sets: Sets = None,
    episodes: Annotated[
        int | None, typer.Option(min=2, max=10**8, help="The episodes for each flow.")
    ] = None,
    in_process: InProcessFlag = False,
    trust_code: TrustCode = False,
    as_json: AsJson = False,
) -> None:
    """Measure what each thing that an agent sees or is told is worth to a trained team."""
    with answering(as_json, _show_links) as answer, local_cluster(in_process) as cluster:
        from launcher.clusters import progress
        from launcher.runs import trained_team

        overrides, run = parse_overrides(sets or []), opened(folder, trust_code)
        with progress.watching(timed=not in_process) as watch:
            answer |= trained_team.explain(run.folder, overrides, episodes, cluster, watch)


@app.command()
def watch(
    folder: Folder,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print its status once, and exit.")
    ] = False,
) -> None:
    """Follow a run until it ends: its progress, and whoever is holding it up."""
    from launcher.results.following import follow, status_of

    if as_json:
        print(status_of(RunFolder.open(folder)).model_dump_json())
    elif follow(RunFolder.open(folder)).state != "finished":
        raise typer.Exit(1)


@app.command()
def solve(file: File = None, sets: Sets = None, as_json: AsJson = False) -> None:
    """Work out the value for one controller that sees everything: the optimum, or a bound."""
    from environment_server.worlds.solver import Solver
    from launcher.experiments.planning import make_world
    from nearsight.world import Bounded

    with answering(as_json, _show_solution) as answer:
        world, _ = make_world(GivenSettings.read(file, parse_overrides(sets or [])))
        if isinstance(world, Bounded):
            answer["bound"] = world.full_sight_bound()
        else:
            answer["optimum"] = Solver(world).optimum()
        answer["agents"] = len(world.layout.agents)


def _show_solution(answer: Answer) -> None:
    from launcher.results.caveats import BOUND_MEANS

    if "bound" in answer:
        print(f"bound {answer['bound']:.6f}  ({BOUND_MEANS})")
    else:
        print(f"optimum {answer['optimum']:.6f}")


def show_summary(summary: Answer) -> None:
    from launcher.results.printing import print_summary

    print_summary(summary)


def _show_links(answer: Answer) -> None:
    from launcher.results.links import print_links

    print_links(answer)


def logged(cluster: "Cluster", tensorboard: bool) -> "Cluster":
    from launcher.clusters.tensorboard import WithTensorBoard

    return WithTensorBoard(cluster) if tensorboard else cluster
