"""The fork server: it loads numba and the learner once, and then forks each local agent.

It is a new process that is never told of the world, so no agent can inherit a secret from it.
When the launcher dies, for whatever reason, it takes all its agents with it.
"""

import gc
import logging
import os
import select
import shutil
import signal
import sys
import threading
import traceback
from pathlib import Path
from typing import NoReturn

from agent.connection import Connection
from agent.learner_source import LearnerSource
from agent.protocol import Agent
from nearsight.system.files import open_to_append
from nearsight.system.json_lines import channel_to_parent
from nearsight.system.process import keep_freed_memory, use_batch_scheduling
from nearsight.system.signals import STOP_SIGNALS

Order = dict[str, str]


def main() -> NoReturn:
    for number in STOP_SIGNALS:  # The launcher stops the run, and this process then follows.
        signal.signal(number, signal.SIG_IGN)
    launcher = channel_to_parent()
    private_folder = launcher.receive()["folder"]
    lifeline, held_open = os.pipe()
    wakeups, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    incarnations: dict[int, str] = {}
    try:
        while True:
            while launcher.ready():
                order = launcher.receive()
                source = LearnerSource(order["learner"])
                gc.freeze()  # Or each agent's collector would copy the pages that it shares.
                if (pid := os.fork()) == 0:
                    _be_agent(
                        order, source, lifeline, unwanted=(0, held_open, launcher.outgoing.fileno())
                    )
                incarnations[pid] = order["incarnation"]
            while incarnations and (ended := os.waitpid(-1, os.WNOHANG))[0]:
                code = os.waitstatus_to_exitcode(ended[1])
                launcher.send({"incarnation": incarnations.pop(ended[0]), "code": code})
            if wakeups in select.select([0, wakeups], [], [])[0]:
                os.read(wakeups, 4096)
    except EOFError:
        pass
    except Exception:
        traceback.print_exc()
    for pid in incarnations:
        os.kill(pid, signal.SIGKILL)
    for pid in incarnations:
        os.waitpid(pid, 0)
    shutil.rmtree(private_folder, ignore_errors=True)
    os._exit(0)


def _be_agent(
    order: Order, source: LearnerSource, lifeline: int, unwanted: tuple[int, ...]
) -> NoReturn:
    code = 1
    try:
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGCHLD, *STOP_SIGNALS):
            signal.signal(number, signal.SIG_DFL)
        nothing = os.open(os.devnull, os.O_RDWR)
        for descriptor in unwanted:
            os.dup2(nothing, descriptor)
        log_file = open_to_append(Path(order["log"]))
        for stream in (1, 2):
            os.dup2(log_file, stream)
        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
        logging.info("Agent %s started as process %d", order["name"], os.getpid())
        threading.Thread(target=_exit_with_fork_server, args=[lifeline], daemon=True).start()
        keep_freed_memory()
        use_batch_scheduling()
        connection = Connection(order["endpoint"], token=order["token"])
        connection.run(Agent(order["name"], order["incarnation"], source))
        code = 0
    except SystemExit as stop:
        print(f"The learner called sys.exit({stop.code!r}).", file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(code)


def _exit_with_fork_server(lifeline: int) -> None:
    os.read(lifeline, 1)
    os._exit(1)


if __name__ == "__main__":
    main()
