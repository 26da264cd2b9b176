"""A forked process: it lets go of what it inherited, confines itself, and carries out its order."""

import json
import logging
import os
import resource
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

import msgpack
from pydantic import TypeAdapter, validate_call

from agent.confinement.access import Access
from agent.confinement.layers import confine
from agent.connection import take_part
from agent.forking.order import ANSWER_FILE, ORDER_FILE, Order
from agent.hooks import call_hook
from nearsight.system.files import open_to_append
from nearsight.system.process import keep_freed_memory, use_batch_scheduling
from nearsight.system.signals import STOP_SIGNALS

ORDERS = TypeAdapter(Order)
TASKS: dict[str, Callable[..., object]] = {"agent": validate_call(take_part), "hook": call_hook}
ORPHAN_SECONDS = 0.5


def carry_out(
    folder: Path, readable: Sequence[Path], layers: Sequence[str], fork_server: int
) -> NoReturn:
    code = 1
    try:
        _detach()
        order = ORDERS.validate_python(json.loads((folder / ORDER_FILE).read_bytes()))
        for stream in (1, 2):
            os.dup2(open_to_append(order.log), stream)
        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
        if order.greeting:
            logging.info("%s as process %d", order.greeting, os.getpid())
        os.environ.update(order.variables)
        keep_freed_memory()
        use_batch_scheduling()
        with (folder / ANSWER_FILE).open("wb") as answer:
            if order.confined and layers:
                confine(Access([*readable, *order.files], folder), layers)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            threading.Thread(target=_exit_with, args=[fork_server], daemon=True).start()
            msgpack.pack(TASKS[order.task](*order.arguments), answer)
        code = 0
    except SystemExit as stop:
        print(f"The learner called sys.exit({stop.code!r}).", file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(code)


def _detach() -> None:
    """Keep no descriptor that the fork server or another child has, except to report a failure."""
    os.setpgid(0, 0)
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGCHLD, *STOP_SIGNALS):
        signal.signal(number, signal.SIG_DFL)
    os.closerange(3, min(resource.getrlimit(resource.RLIMIT_NOFILE)[0], 4096))


def _exit_with(fork_server: int) -> None:
    while os.getppid() == fork_server:
        time.sleep(ORPHAN_SECONDS)
    os.kill(0, signal.SIGKILL)
