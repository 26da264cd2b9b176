"""The clean parent of local agents: it loads the learner once, then forks an agent per order.

It is started afresh and is never told of the world, so no agent can inherit a secret. Orders and
reports of exits are lines of JSON on standard input and output. When the launcher dies, for
whatever reason, standard input closes, and the nursery takes all its agents with it.
"""

import functools
import gc
import json
import logging
import os
import select
import signal
import sys
import threading
import traceback
from typing import NoReturn

from agent.connection import Connection
from agent.learners import find_learner, make_learner
from agent.logic import Agent
from nearsight.process import finish_before_yielding, keep_freed_memory

Order = dict[str, str]


def main() -> NoReturn:
    reports = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # What a learner prints must not mix with the reports.
    lifeline, held_open = os.pipe()
    wakeups, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    lives: dict[int, str] = {}
    unread = b""
    try:
        while True:
            ready, _, _ = select.select([0, wakeups], [], [])
            if wakeups in ready:
                os.read(wakeups, 4096)
            if 0 in ready:
                if not (data := os.read(0, 2**16)):
                    break
                *lines, unread = (unread + data).split(b"\n")
                for order in map(json.loads, lines):
                    find_learner(order["learner"])
                    gc.freeze()  # Or each agent's collector would copy the pages that it shares.
                    if (pid := os.fork()) == 0:
                        _live(order, lifeline, unwanted=(0, held_open, reports.fileno()))
                    lives[pid] = order["life"]
            while lives and (ended := os.waitpid(-1, os.WNOHANG))[0]:
                code = os.waitstatus_to_exitcode(ended[1])
                print(json.dumps({"life": lives.pop(ended[0]), "code": code}), file=reports)
    except Exception:
        traceback.print_exc()
    for pid in lives:
        os.kill(pid, signal.SIGKILL)
    for pid in lives:
        os.waitpid(pid, 0)
    os._exit(0)


def _live(order: Order, lifeline: int, unwanted: tuple[int, ...]) -> NoReturn:
    code = 1
    try:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        nothing = os.open(os.devnull, os.O_RDWR)
        for descriptor in unwanted:
            os.dup2(nothing, descriptor)
        log_file = os.open(order["log"], os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
        for stream in (1, 2):
            os.dup2(log_file, stream)
        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
        logging.info("Agent %s started as process %d", order["name"], os.getpid())
        threading.Thread(target=_die_with_nursery, args=[lifeline], daemon=True).start()
        keep_freed_memory()
        finish_before_yielding()
        learner = functools.partial(make_learner, own=order["learner"])
        connection = Connection(order["endpoint"], token=order["token"])
        connection.run(Agent(order["name"], order["life"], learner))
        code = 0
    except SystemExit as stop:
        print(f"The learner called sys.exit({stop.code!r}).", file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(code)


def _die_with_nursery(lifeline: int) -> None:
    os.read(lifeline, 1)
    os._exit(1)


if __name__ == "__main__":
    main()
