"""The fork server: it loads numba and other libraries once, and then forks each local agent.

It is a new process that is never told of the world, the seed or any agent's token, and it runs no
plug-in's code. So no agent can inherit a secret from it, or leave one in it for another agent.
When the launcher dies, for whatever reason, it takes all its agents with it.
"""

import contextlib
import importlib
import os
import select
import shutil
import signal
import sys
import traceback
from pathlib import Path
from typing import NoReturn

from agent.confinement.access import readable_for
from agent.confinement.layers import available_layers
from agent.forking.child import carry_out
from agent.learner_source import LearnerSource
from agent.learners import LEARNERS
from nearsight.errors import BadInput
from nearsight.plugin_code import code_of
from nearsight.system.json_lines import Channel, channel_to_parent
from nearsight.system.process import gc_frozen_imports
from nearsight.system.signals import STOP_SIGNALS

SHARED_LIBRARIES = "networkx", "numba", "numpy", "pandas", "scipy", "torch"
"""Loaded here if a plug-in imports them. Any other package might be a learner itself."""


def main() -> NoReturn:
    for number in STOP_SIGNALS:  # The launcher stops the run, and this process then follows.
        signal.signal(number, signal.SIG_IGN)
    launcher = channel_to_parent()
    folder = Path(launcher.receive()["folder"])
    children: dict[int, str] = {}
    try:
        launcher.send(layers := available_layers(folder))
        _serve(launcher, folder, layers, children)
    except EOFError:
        pass
    except Exception:
        traceback.print_exc()
    for pid in children:
        os.kill(pid, signal.SIGKILL)
        _end_group(pid)
    for pid in children:
        os.waitpid(pid, 0)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def _serve(launcher: Channel, folder: Path, layers: list[str], children: dict[int, str]) -> None:
    wakeups, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    own_pid = os.getpid()
    while True:
        while launcher.ready():
            learner, incarnations = launcher.receive()
            with gc_frozen_imports():  # Or each agent's collector would copy the pages it shares.
                _preload(learner)
            readable = readable_for(learner)
            for incarnation in incarnations:
                if (pid := os.fork()) == 0:
                    carry_out(folder / incarnation, readable, layers, own_pid)
                children[pid] = incarnation
        while children and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            _end_group(ended[0])
            launcher.send([children.pop(ended[0]), os.waitstatus_to_exitcode(ended[1])])
        if wakeups in select.select([0, wakeups], [], [])[0]:
            os.read(wakeups, 4096)


def _preload(learner: str) -> None:
    if learner in LEARNERS:
        with contextlib.suppress(BadInput):  # It needs an extra, as the child will say.
            LearnerSource(learner)
    for module in sorted(code.imported) if (code := code_of(learner)) else ():
        package = module.partition(".")[0]
        if package in ("agent", *SHARED_LIBRARIES):
            with contextlib.suppress(ImportError):  # The learner's own import will explain.
                importlib.import_module(module if package == "agent" else package)
    if "torch" in sys.modules:  # Or each agent's first optimiser would load it: 1 s and 150 MB.
        importlib.import_module("torch._dynamo")


def _end_group(pid: int) -> None:
    """End the processes that an agent started."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


if __name__ == "__main__":
    main()
