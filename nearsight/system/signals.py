"""The signals that ask a command to stop."""

import contextlib
import signal
from collections.abc import Callable, Iterator
from types import FrameType

STOP_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


@contextlib.contextmanager
def on_stop_signals(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Under nohup, a hang-up is still ignored."""
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    heeded = [each for each in STOP_SIGNALS if not (under_nohup and each == signal.SIGHUP)]
    before = {each: signal.signal(each, handler) for each in heeded}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
