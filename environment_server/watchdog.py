"""Ends the process if its world hangs, or if a signal has not stopped it after a few seconds.

A world can hang in compiled code that holds the GIL, where no Python thread or signal handler can
run. So the watchdog is a compiled loop that needs no GIL, and its messages are prepared
in advance. A run that it ends is like one that crashed, and can be resumed.
"""

import contextlib
import itertools
import math
import os
import select
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Annotated, Any, cast

import numpy as np
from numba import types
from numpy.typing import NDArray

from nearsight.kernels import kernel, writes
from nearsight.system.signals import STOP_SIGNALS

NO_CALL, INIT, RESET, STEP = range(4)
CALL_NAMES = {INIT: "__init__", RESET: "reset", STEP: "step"}
POLL_MS = 100
POLLS_AFTER_A_SIGNAL = 40
MESSAGE_BYTES = 4000
HEEDED = tuple(map(int, STOP_SIGNALS))
POLLIN = select.POLLIN

MARK, MOST_POLLS = range(2)
_state = np.zeros(2, np.int64)
_fast_state, _marks = _state.data, itertools.count(0, 4)
# One for each call. That of NO_CALL is for a signal.
_messages = np.zeros(4, [("size", np.int64), ("text", np.uint8, MESSAGE_BYTES)])


def mark(call: int) -> None:
    """Say which of the world's methods is running, and restart its time limit."""
    _fast_state[MARK] = next(_marks) + call


class _Watchdog:
    def __init__(self, timed: bool, wording: Callable[[str], str]) -> None:
        self._timed, self._wording = timed, wording

    def expect(self, timeout: float, advice: str) -> None:
        polls = min(1000 * timeout / POLL_MS, 2**62) if self._timed else 2**62
        _state[MOST_POLLS] = math.ceil(polls)
        texts = {NO_CALL: "Stopped."} | {
            call: f"The world's {name} did not return in {timeout:g} s (cluster.timeout)."
            for call, name in CALL_NAMES.items()
        }
        for call, text in texts.items():
            line = self._wording(f"{text}\n{advice}".strip())
            data = line.encode(errors="replace")[:MESSAGE_BYTES]
            _messages["text"][call, : len(data)], _messages["size"][call] = list(data), len(data)


_running: list[_Watchdog] = []


def expect(timeout: float, advice: str = "") -> None:
    """Give each call of the world this many seconds. `advice` ends any message."""
    for watchdog in _running:
        watchdog.expect(timeout, advice)


@contextlib.contextmanager
def running(timed: bool, output: int, wording: Callable[[str], str]) -> Iterator[None]:
    """Watch this process. A message goes through `wording`, and to the descriptor `output`."""
    _running.append(_Watchdog(timed, wording))
    expect(math.inf)
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    earlier = signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    thread = threading.Thread(target=_watch, args=(_state, _messages, signals, output), daemon=True)
    thread.start()
    try:
        yield
    finally:
        _running.pop()
        signal.set_wakeup_fd(earlier)
        os.write(wakeup, bytes(1))
        thread.join()
        os.close(wakeup)
        os.close(signals)


def _libc(name: str, *signature: Any) -> Callable[..., Any]:
    result, *arguments = signature
    return cast(Callable[..., Any], types.ExternalFunction(name, result(*arguments)))


_poll = _libc("poll", types.intc, types.uintp, types.ulong, types.intc)
_read = _libc("read", types.intp, types.intc, types.uintp, types.uintp)
_write = _libc("write", types.intp, types.intc, types.uintp, types.uintp)
_exit = _libc("_exit", types.void, types.intc)


@kernel
def _watch(
    state: Annotated[NDArray[np.int64], writes(np.int64, 1)],
    messages: Annotated[NDArray[np.void], writes(_messages.dtype, 1)],
    signals: int,
    output: int,
) -> None:
    """Time is counted in polls, so a process that was suspended is not taken to have hung."""
    waiting_on, byte = np.array([signals, POLLIN], np.int32), np.zeros(1, np.uint8)
    last_mark, polls, signalled_polls = 0, 0, 0
    while True:
        if _poll(waiting_on.ctypes.data, 1, POLL_MS) > 0:
            _read(signals, byte.ctypes.data, 1)
            if not byte[0]:
                return
            signalled_polls += byte[0] in HEEDED
            continue
        polls, last_mark = polls + 1 if state[MARK] == last_mark else 0, state[MARK]
        signalled_polls += signalled_polls > 0
        hung = last_mark % 4 != NO_CALL and polls >= state[MOST_POLLS]
        if hung or signalled_polls > POLLS_AFTER_A_SIGNAL:
            message = messages[last_mark % 4 if hung else NO_CALL]
            _write(output, message["text"].ctypes.data, message["size"])
            _exit(1 if hung else 130)
        waiting_on[0] = signals  # numba would free an array after its last use.
