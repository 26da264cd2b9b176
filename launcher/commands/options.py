"""The arguments that several commands share, and how they answer."""

import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from nearsight.run_folder import RunFolder

File = Annotated[
    Path | None, typer.Argument(metavar="[FILE]", help="An experiment file. Defaults need none.")
]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]
Sets = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change one setting. Repeat for more."),
]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The run folder. By default a new one in runs/.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
TrustCode = Annotated[
    bool, typer.Option("--trust-code", help="Let someone else's run folder run its plug-ins.")
]
HostNames = Annotated[
    list[str] | None,
    typer.Option("--host", metavar="NAME", help="Start agents on this host. Repeat for more."),
]
HostsFile = Annotated[
    Path | None,
    typer.Option("--hosts", metavar="FILE", help="A line for each host: NAME [AGENTS] [PYTHON]."),
]
HostPython = Annotated[
    str | None, typer.Option(metavar="PATH", help="The hosts' Python, which must have Nearsight.")
]
Launcher = Annotated[
    str, typer.Option(metavar="COMMAND", help="In place of ssh, as in 'srun -w {host}'.")
]
Listen = Annotated[
    str | None, typer.Option(metavar="HOST[:PORT]", help="Where the server listens for hosts.")
]
Tunnel = Annotated[
    bool, typer.Option("--tunnel", help="Reach the server only through the ssh connections.")
]

Answer = dict[str, Any]


@contextlib.contextmanager
def answering(as_json: bool, for_people: Callable[[Answer], None]) -> Iterator[Answer]:
    """Print the dict once it is filled. Until then, whatever a plug-in prints goes to stderr."""
    answer: Answer = {}
    real_stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        yield answer
    finally:
        sys.stdout.flush()
        os.dup2(real_stdout, 1)
        os.close(real_stdout)
    if as_json:
        print(json.dumps(answer, default=str))
    else:
        for_people(answer)


def opened(folder: Path, trust_code: bool) -> RunFolder:
    run = RunFolder.open(folder)
    if trust_code:
        from launcher.runs.trust import trust

        trust(run)
    return run
