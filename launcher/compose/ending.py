"""Tells the agents' containers when the server's has ended, and lets them exit before it does."""

import contextlib
import os
import signal
import time
from collections.abc import Iterator
from pathlib import Path

from nearsight.system.run_marker import ENDED, MARKER, RUNNING

AGENTS_EXIT_SECONDS = 1
AGENTS_START_SECONDS = 6


@contextlib.contextmanager
def announcing_the_end(volumes: Path) -> Iterator[None]:
    """The markers stay open, since this process gives up its right to open them."""
    began = time.monotonic()
    markers = [
        os.open(each / MARKER, os.O_WRONLY | os.O_CREAT, 0o644) for each in volumes.glob("agent-*")
    ]
    for marker in markers:
        os.pwrite(marker, RUNNING, 0)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Nothing may change the exit code now.
        for marker in markers:
            os.pwrite(marker, ENDED, 0)
        time.sleep(max(AGENTS_EXIT_SECONDS, began + AGENTS_START_SECONDS - time.monotonic()))
