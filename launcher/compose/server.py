"""The server's container. It serves in a child process, which it starts again if that is killed."""

import contextlib
import logging
import os
import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from launcher.clusters import progress
from launcher.clusters.key_files import keys_in_volumes
from launcher.clusters.remote import ComposeCluster
from launcher.compose.compose_file import AGENT_USER
from launcher.compose.unfinished import unfinished_run
from launcher.experiments.given import GivenSettings
from launcher.experiments.planning import make_plan, make_world
from launcher.runs import lifecycle
from nearsight.errors import EXIT_CODES, EXPLAINED, Interrupted, RunFailed, exit_code
from nearsight.protocol.keys import ServerKeys
from nearsight.protocol.sockets import tcp_endpoint
from nearsight.system.process import describe_exit
from nearsight.system.signals import on_stop_signals

log = logging.getLogger(__name__)

MOST_RESTARTS = 5
Show = Callable[[lifecycle.Summary], None]


def serve_with_restarts(given: GivenSettings, show: Show) -> None:
    keys = keys_in_volumes(make_world(given)[0].layout.agents, Path("/keys"), AGENT_USER)
    owner = Path().stat()
    os.setgroups([])
    os.setgid(owner.st_gid)
    os.setuid(owner.st_uid)
    for _ in range(MOST_RESTARTS + 1):
        code, complaint = _in_a_child(lambda: show(_serve(given, keys)))
        if code == 0:
            return
        if code > 0:
            kind = next((each for each in EXIT_CODES if EXIT_CODES[each] == code), RunFailed)
            raise kind(complaint or f"The server {describe_exit(code)}. See above for the cause.")
        log.warning("The server %s.", describe_exit(code))
    raise RunFailed(f"The server was killed {MOST_RESTARTS + 1} times.")


def _serve(given: GivenSettings, keys: ServerKeys) -> lifecycle.Summary:
    with contextlib.ExitStack() as resources:
        cluster = ComposeCluster(tcp_endpoint("0.0.0.0"), keys, resources)
        watch = resources.enter_context(progress.watching())
        plan = make_plan(given, cluster.inspector)
        if not (folder := unfinished_run(plan, Path("runs"))):
            return lifecycle.start(plan, None, cluster, watch)
        plan.close()
        log.info("Going on with the unfinished run in %s. Move it away to start afresh.", folder)
        return lifecycle.resume(folder, {}, cluster, watch)


def _in_a_child(work: Callable[[], None]) -> tuple[int, str]:
    """Its exit code, and its failure in words. Signals to stop are passed on to it."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        _work_and_exit(work, writing)
    os.close(writing)
    stops: list[int] = []

    def pass_on(number: int, frame: object) -> None:
        stops.append(number)
        os.kill(child, signal.SIGTERM)

    with on_stop_signals(pass_on), os.fdopen(reading, errors="replace") as pipe:
        complaint, code = pipe.read(), os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return (EXIT_CODES[Interrupted], "Stopped.") if stops and code < 0 else (code, complaint)


def _work_and_exit(work: Callable[[], None], complaints: int) -> NoReturn:
    """Only a failure's first line is handed up, to be the last thing that is printed."""
    code = 1
    try:
        work()
        code = 0
    except EXPLAINED as error:
        code = exit_code(error)
        headline, _, details = str(error).partition("\n")
        print(*filter(None, [details, *getattr(error, "__notes__", [])]), sep="\n", file=sys.stderr)
        os.write(complaints, headline.encode(errors="replace"))
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(code)
