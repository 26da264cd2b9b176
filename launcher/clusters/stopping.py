"""Stops a job cleanly on Ctrl-C, SIGTERM or SIGHUP."""

import contextlib
import signal
from collections.abc import Callable, Iterator

from environment_server import watchdog
from nearsight.errors import Interrupted, RunFailed
from nearsight.system.signals import on_stop_signals


@contextlib.contextmanager
def stoppable(
    timed: bool, output: int, wording: Callable[[str], str]
) -> Iterator[Callable[[], None]]:
    """Yield a function that raises Interrupted once a signal has come.

    The handler itself only takes note, since an exception in mid-send could misdirect a message.
    The arguments are the watchdog's, which steps in if that function is never reached.
    """
    signals: list[int] = []

    def stop_if_asked() -> None:
        if signals:
            raise Interrupted("Stopped.")

    def on_signal(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in signals:
            stop_if_asked()  # A second Ctrl-C will not wait.
        signals.append(number)

    with on_stop_signals(on_signal), watchdog.running(timed, output, wording):
        try:
            yield stop_if_asked
        except RunFailed as failure:
            if not signals:
                raise
            # A batch system signals every process at once, and the others may go first.
            stop = Interrupted("Stopped.")
            stop.__notes__ = getattr(failure, "__notes__", [])
            raise stop from None
