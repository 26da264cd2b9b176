"""keys, serve, agent and compose."""

import contextlib
import math
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from launcher.commands.options import Answer, AsJson, File, Out, Sets, TrustCode, answering, opened
from launcher.commands.training import show_summary
from launcher.experiments.given import GivenSettings, parse_overrides
from nearsight.errors import BadInput

app = typer.Typer()

EVERY_INTERFACE = "0.0.0.0"


@app.command()
def keys(
    file: File = None,
    sets: Sets = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the keys go.")] = Path("keys"),
    as_json: AsJson = False,
) -> None:
    """Write a key file for the server, and one for each agent."""
    from launcher.clusters.key_files import SERVER_FILE, write_keys
    from launcher.experiments.planning import make_world

    with answering(as_json, _print_keys) as answer:
        world, _ = make_world(GivenSettings.read(file, parse_overrides(sets or [])))
        answer |= {"server": out / SERVER_FILE, "agents": write_keys(world.layout.agents, out)}


@app.command()
def serve(
    file: File = None,
    sets: Sets = None,
    key_file: Annotated[
        Path, typer.Option("--keys", metavar="PATH", help="server.key, or its folder.")
    ] = Path("keys"),
    listen: Annotated[str, typer.Option(metavar="HOST[:PORT]")] = EVERY_INTERFACE,
    out: Out = None,
    resume: Annotated[Path | None, typer.Option(metavar="DIR", help="A run to go on with.")] = None,
    trust_code: TrustCode = False,
    as_json: AsJson = False,
) -> None:
    """Be the server for agents that are started elsewhere."""
    from launcher.clusters import progress
    from launcher.clusters.key_files import SERVER_FILE
    from launcher.clusters.remote import RemoteCluster
    from launcher.experiments import planning
    from launcher.runs import lifecycle
    from nearsight.protocol.keys import ServerKeys
    from nearsight.protocol.sockets import resolved, tcp_endpoint

    if resume and (file or out):
        raise BadInput("--resume takes its settings and its folder from the run.")
    server_keys = ServerKeys.read(key_file / SERVER_FILE if key_file.is_dir() else key_file)
    overrides = parse_overrides(sets or [])
    endpoint = resolved(tcp_endpoint(listen), to_listen=True)
    with answering(as_json, show_summary) as answer, contextlib.ExitStack() as resources:
        folder = resume and opened(resume, trust_code).folder
        cluster = RemoteCluster(endpoint, server_keys, resources)
        watch = resources.enter_context(progress.watching())
        if folder:
            answer |= lifecycle.resume(folder, overrides, cluster, watch)
        else:
            plan = planning.make_plan(GivenSettings.read(file, overrides), cluster.inspector)
            answer |= lifecycle.start(plan, out, cluster, watch)


@app.command(hidden=True)
def serve_in_compose(file: File = None, sets: Sets = None) -> None:
    """Deal out the keys, become the owner of the working folder, and serve."""
    from launcher.compose.ending import announcing_the_end

    with announcing_the_end(Path("/keys")):
        from launcher.compose.server import serve_with_restarts

        serve_with_restarts(GivenSettings.read(file, parse_overrides(sets or [])), show_summary)


@app.command()
def agent(
    key_files: Annotated[
        list[Path], typer.Argument(metavar="KEY...", help="A key file for each agent to start.")
    ],
    server: Annotated[str, typer.Option(metavar="HOST[:PORT]")] = "127.0.0.1",
    learner: Annotated[
        str | None, typer.Option(metavar="FILE.py:CLASS", help="The run's learner, if your own.")
    ] = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="Give up after this long with no server.")
    ] = math.inf,
    supervised: Annotated[
        bool, typer.Option("--supervised", help="Wait for KEY; fail only if a restart could help.")
    ] = False,
) -> None:
    """Be one or more agents of a run whose server is elsewhere."""
    from launcher.clusters.by_hand import be_agent, be_agents
    from nearsight.protocol.sockets import resolved, tcp_endpoint

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    # A supervised server's name may come and go with the server.
    endpoint = tcp_endpoint(server) if supervised else resolved(tcp_endpoint(server))
    if len(key_files) == 1:
        return be_agent(key_files[0], endpoint, learner, timeout, supervised)
    options = ["--server", server, "--timeout", str(timeout), *["--supervised"] * supervised]
    return be_agents(
        key_files, [*options, *(["--learner", learner] if learner else [])], supervised
    )


@app.command()
def compose(
    file: File = None,
    sets: Sets = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write it here, not to standard output.")
    ] = None,
) -> None:
    """Write a Compose file that runs an experiment with a container per agent."""
    from launcher.clusters.forked_inspector import ForkedInspector
    from launcher.clusters.forkserver_client import ForkServer
    from launcher.compose.compose_file import compose_file
    from launcher.experiments.planning import make_plan
    from launcher.runs.trust import trust_runs_of

    overrides = parse_overrides(sets or [])
    with contextlib.redirect_stdout(sys.stderr), ForkServer() as fork_server:
        plan = make_plan(GivenSettings.read(file, overrides), ForkedInspector(fork_server))
    trust_runs_of(plan.experiment.model_dump(exclude_none=True))
    text = compose_file(plan, file, overrides, out.parent if out else Path())
    if not out:
        return print(text, end="")
    try:
        with out.open("x", encoding="utf-8") as written:
            written.write(text)
    except OSError as error:
        raise BadInput(f"Cannot write {out}: {error.strerror}.") from None


def _print_keys(written: Answer) -> None:
    print(f"{written['server']}  stays with the server")
    for name, file in written["agents"].items():
        print(f"{file}  goes to agent {name}")
