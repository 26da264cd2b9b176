"""The `nearsight` command."""

import contextlib
import logging
import os
import sys
from typing import NoReturn

import typer

from launcher.commands import controllers, hosts, sweeps, traces, training
from nearsight.errors import BadInput, Interrupted, ProtocolError, RunFailed

app = typer.Typer(
    help="Decentralised multi-agent reinforcement learning: how far must each agent see?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for group in (training, sweeps, hosts, traces, controllers):
    app.add_typer(group.app)


def main() -> None:
    # Our matrices are small, and on a busy machine BLAS threads spin for most of the time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.basicConfig(format="%(message)s", handlers=[_ToStderr()])
    for package in ("agent", "environment_server", "launcher"):
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        app(prog_name="nearsight")
    except BadInput as error:
        _fail(error, 2)
    except (RunFailed, ProtocolError, OSError, MemoryError) as error:
        _fail(error, 1)
    except Interrupted as error:
        _fail(error, 130)


class _ToStderr(logging.Handler):
    """Looks stderr up each time, because a progress bar stands in for it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(OSError):  # A closed pipe is no reason to lose a run.
            print(self.format(record), file=sys.stderr, flush=True)


def _fail(error: BaseException, code: int) -> NoReturn:
    print(f"nearsight: {error}", *getattr(error, "__notes__", []), sep="\n", file=sys.stderr)
    sys.exit(code)


if __name__ == "__main__":
    main()
