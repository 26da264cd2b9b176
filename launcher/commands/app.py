"""All the commands as one program."""

import contextlib
import logging
import sys

import typer

from launcher.commands import controllers, hosts, sweeps, traces, training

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


def log_to_stderr() -> None:
    logging.basicConfig(format="%(message)s", handlers=[_ToStderr()])
    for package in ("agent", "environment_server", "launcher"):
        logging.getLogger(package).setLevel(logging.INFO)


class _ToStderr(logging.Handler):
    """Looks stderr up each time, because a progress bar stands in for it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(OSError):  # A closed pipe is no reason to lose a run.
            print(self.format(record), file=sys.stderr, flush=True)
