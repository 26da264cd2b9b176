"""keys, serve, agent and compose."""

import contextlib
import logging
import math
import os
import secrets
import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from launcher.commands.options import Answer, AsJson, File, Out, Sets, TrustCode, answering, opened
from launcher.commands.training import show_summary
from launcher.experiments.given import GivenSettings, parse_overrides
from nearsight.errors import BadInput, NothingToJoin

if TYPE_CHECKING:
    from launcher.clusters.remote import RemoteCluster
    from nearsight.protocol.keys import ServerKeys

log = logging.getLogger(__name__)
app = typer.Typer()

EVERY_INTERFACE = "0.0.0.0"
KEY_WAIT_SECONDS = 60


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
    from launcher.clusters.key_files import SERVER_FILE
    from launcher.clusters.remote import RemoteCluster
    from nearsight.protocol.keys import ServerKeys

    if resume and (file or out):
        raise BadInput("--resume takes its settings and its folder from the run.")
    server_keys = ServerKeys.read(key_file / SERVER_FILE if key_file.is_dir() else key_file)
    with answering(as_json, show_summary) as answer:
        folder = resume and opened(resume, trust_code).folder
        answer |= _serve(RemoteCluster, server_keys, listen, file, sets, out, folder)


@app.command(hidden=True)
def serve_in_compose(file: File = None, sets: Sets = None) -> None:
    """Deal out the keys, become the owner of the working folder, and serve."""
    from launcher.clusters.compose_file import AGENT_USER
    from launcher.clusters.key_files import keys_in_volumes
    from launcher.clusters.remote import ComposeCluster
    from launcher.experiments.planning import make_world

    world, _ = make_world(GivenSettings.read(file, parse_overrides(sets or [])))
    server_keys = keys_in_volumes(world.layout.agents, Path("/keys"), AGENT_USER)
    owner = Path().stat()
    os.setgroups([])
    os.setgid(owner.st_gid)
    os.setuid(owner.st_uid)
    show_summary(_serve(ComposeCluster, server_keys, EVERY_INTERFACE, file, sets, None, None))


@app.command()
def agent(
    key_file: Annotated[Path, typer.Argument(metavar="KEY", help="This agent's key file.")],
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
    """Be one agent of a run whose server is elsewhere."""
    from agent.connection import Connection
    from agent.learner_source import LearnerSource
    from agent.protocol import Agent
    from nearsight.plugins import canonical
    from nearsight.protocol.keys import AgentKeys
    from nearsight.protocol.sockets import tcp_endpoint
    from nearsight.system.process import keep_freed_memory, use_batch_scheduling

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    give_up = time.monotonic() + KEY_WAIT_SECONDS
    while supervised and not key_file.exists() and time.monotonic() < give_up:
        time.sleep(0.1)
    try:
        if supervised and not key_file.exists():
            raise NothingToJoin(f"{key_file} did not appear in {KEY_WAIT_SECONDS} s.")
        own_keys = AgentKeys.read(key_file)
        connection = Connection(tcp_endpoint(server), own_keys, timeout=timeout)
        source = LearnerSource(learner and canonical(learner, Path()))
        logic = Agent(own_keys.name, secrets.token_hex(8), source)
        keep_freed_memory()
        use_batch_scheduling()
        log.info("Agent %s is looking for the server at %s", own_keys.name, connection.endpoint)
        connection.run(logic)
        log.info("The run is finished.")
    except NothingToJoin as error:
        if not supervised:
            raise
        log.warning("%s", error)


@app.command()
def compose(
    file: File = None,
    sets: Sets = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write it here, not to standard output.")
    ] = None,
) -> None:
    """Write a Compose file that runs an experiment with a container per agent."""
    from launcher.clusters.compose_file import compose_file
    from launcher.clusters.forked_inspector import ForkedInspector
    from launcher.clusters.forkserver_client import ForkServer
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


def _serve(
    kind: type["RemoteCluster"],
    server_keys: "ServerKeys",
    listen: str,
    file: Path | None,
    sets: Sets,
    out: Path | None,
    resume: Path | None,
) -> Answer:
    from launcher.clusters import progress
    from launcher.experiments import planning
    from launcher.runs import lifecycle
    from nearsight.protocol.sockets import tcp_endpoint

    overrides = parse_overrides(sets or [])
    with contextlib.ExitStack() as resources:
        cluster = kind(tcp_endpoint(listen), server_keys, resources)
        watch = resources.enter_context(progress.watching())
        if resume:
            return lifecycle.resume(resume, overrides, cluster, watch)
        plan = planning.make_plan(GivenSettings.read(file, overrides), cluster.inspector)
        cluster.credentials(plan)
        return lifecycle.start(plan, out, cluster, watch)


def _print_keys(written: Answer) -> None:
    print(f"{written['server']}  stays with the server")
    for name, file in written["agents"].items():
        print(f"{file}  goes to agent {name}")
