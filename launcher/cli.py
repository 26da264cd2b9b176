"""The `nearsight` command: how it starts, and how each kind of failure ends it.

Little is imported at the top, so that Ctrl-C is handled from the first moment.
"""

import io
import os
import resource
import signal
import sys
from types import FrameType

from nearsight.errors import EXPLAINED, Interrupted, exit_code


def main() -> None:
    _open_closed_streams()
    signal.signal(signal.SIGINT, _interrupt)
    # Our matrices are small, and on a busy machine BLAS threads spin for most of the time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        from launcher.commands.app import app, log_to_stderr

        log_to_stderr()
        app(prog_name="nearsight")
    except EXPLAINED as error:
        _fail(error)
    except Exception as error:
        if not _memory_limit():  # Under one, libraries fail to load in many ways.
            raise
        _fail(error)
    finally:
        _close_standard_output()


def _open_closed_streams() -> None:
    """Or the next file to be opened would take a stream's number, and receive its output."""
    while (nothing := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(nothing, True)
    sys.stdout = sys.stdout or os.fdopen(1, "w", closefd=False)
    sys.stderr = sys.stderr or os.fdopen(2, "w", closefd=False)
    os.close(nothing)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name that the locale lacks is no error.
        sys.stdout.reconfigure(errors="backslashreplace")


def _close_standard_output() -> None:
    """What a plug-in prints as Python exits must not follow the answer."""
    try:
        sys.stdout.flush()
    finally:
        os.dup2(2, 1)


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Libraries turn an exception during their import into other errors, so then exit at once."""
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    if not frame:
        raise Interrupted("Stopped.")
    os.write(2, b"nearsight: Stopped.\n")
    os._exit(130)


def _memory_limit() -> str:
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit == resource.RLIM_INFINITY:
        return ""
    return f"The limit on virtual memory (ulimit -v) is {limit >> 20} MB, which may be the cause."


def _fail(error: BaseException) -> None:
    code = exit_code(error)
    cause = f"Out of memory. {error}".strip() if isinstance(error, MemoryError) else str(error)
    lines = [f"nearsight: {cause}", *getattr(error, "__notes__", []), _memory_limit() * (code == 1)]
    try:
        print(*filter(None, lines), sep="\n", file=sys.stderr, flush=True)
    except OSError:  # The terminal has hung up.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    sys.exit(code)


if __name__ == "__main__":
    main()
