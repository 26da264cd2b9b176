"""A file beside each agent's key, by which a Compose server says whether it is still there.

An agent that never joined, or is cut off, has no other way to learn that the run is over.
"""

import os
import threading
import time
from pathlib import Path

MARKER, RUNNING, ENDED = "server-state", b"running", b"ended  "
POLL_SECONDS = 0.1
DOUBT_SECONDS = 2
"""An end that is there from the start may be the last run's, and about to be replaced."""
LONGEST_WAIT_SECONDS = 60


class EndWatcher(threading.Thread):
    def __init__(self, marker: Path) -> None:
        super().__init__(daemon=True)
        self._marker = marker

    def run(self) -> None:
        doubts = DOUBT_SECONDS / POLL_SECONDS
        while (state := self._state()) != ENDED or doubts > 0:
            doubts = 0 if state == RUNNING else doubts - (state == ENDED)
            time.sleep(POLL_SECONDS)
        os._exit(0)

    def wait_for_the_server(self) -> None:
        """Compose can be told to stop all at the first exit, so the server must finish first."""
        if self._state():
            self.join(LONGEST_WAIT_SECONDS)

    def _state(self) -> bytes:
        return self._marker.read_bytes() if self._marker.exists() else b""


def exit_when_ended(folder: Path) -> EndWatcher:
    (watcher := EndWatcher(folder / MARKER)).start()
    return watcher
