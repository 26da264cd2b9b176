"""sweep, report and paper."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from launcher.commands.options import Answer, AsJson, File, Sets, answering
from launcher.experiments.given import GivenSettings, parse_overrides
from nearsight.errors import BadInput, RunFailed

if TYPE_CHECKING:
    from launcher.sweeps.pool import Pool

app = typer.Typer()

FAILURES_SHOWN = 3

StudyOut = Annotated[
    Path, typer.Option(metavar="DIR", help="Where results go. Finished cells there are reused.")
]
Seeds = Annotated[
    int | None, typer.Option(min=1, max=10_000, metavar="N", help="How many seeds to run.")
]
Workers = Annotated[
    int | None,
    typer.Option(
        min=1, metavar="N", help="Cells at once. By default, what cores and memory allow."
    ),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster, not here.")
]


@app.command()
def sweep(
    out: StudyOut,
    file: File = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B,...", help="Try each value. Repeat for a grid."),
    ] = None,
    sets: Sets = None,
    seeds: Seeds = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    checkpoints: Annotated[bool, typer.Option(help="Keep each cell's learned policies.")] = True,
    as_json: AsJson = False,
) -> None:
    """Run a grid of settings over several seeds, and tabulate the results."""
    from launcher.sweeps.grid import Grid, describe
    from launcher.sweeps.sweep import run_sweep

    grid = Grid.read(GivenSettings.read(file, parse_overrides(sets or [])), vary or [], seeds)
    with answering(as_json, _show_sweep) as answer:
        answer |= run_sweep(grid, out, _pool(scheduler, workers), checkpoints)
    if failed := answer["failed"]:
        causes = (
            f"{describe(cell['varied'])}: {cell['error']}" for cell in failed[:FAILURES_SHOWN]
        )
        heading = (
            f"{len(failed)} of {answer['cells']} cells failed. {out}/cells.csv has each cause."
        )
        raise RunFailed("\n".join([heading, *causes]))


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run or a sweep.")],
    export: Annotated[
        list[str] | None,
        typer.Option(metavar="FORMAT", help="Also write each chart as pdf, svg, png or csv."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write DIR/report.html: one page that works offline."""
    from launcher.report.writing import write_report

    with answering(as_json, _show_files) as answer:
        answer |= write_report(folder, export or [])


@app.command()
def paper(
    out: StudyOut,
    quick: Annotated[bool, typer.Option("--quick", help="A rough version, in minutes.")] = False,
    effort: Annotated[
        float, typer.Option(min=0.001, max=1000, help="Multiply all training steps by this.")
    ] = 1.0,
    seeds: Seeds = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Repeat the PJA paper's experiments, and check each of its claims."""
    from launcher.paper.studies import FULL, QUICK
    from launcher.paper.writing import write_paper

    size = (QUICK if quick else FULL).scaled(effort, seeds)
    with answering(as_json, _show_paper) as answer:
        answer |= write_paper(size, out, _pool(scheduler, workers))


def _pool(scheduler: str | None, workers: int | None) -> "Pool":
    from launcher.sweeps.pool import LocalPool

    if scheduler is None:
        return LocalPool(workers)
    if workers:
        raise BadInput("--workers is for this machine. On Dask, each thread runs one cell.")
    try:
        from launcher.sweeps.dask_pool import DaskPool
    except ModuleNotFoundError:
        raise BadInput("--scheduler needs Dask: pip install 'nearsight[dask]'") from None
    return DaskPool(scheduler)


def _show_sweep(answer: Answer) -> None:
    from launcher.results.estimates import Estimate
    from launcher.results.printing import print_table

    keys = [key for key in answer["keys"] if key != "seed"]
    rows = (
        [
            *map(row.get, keys),
            row["seeds"],
            Estimate(row["mean"], row["mean_low"], row["mean_high"]).text(".4f"),
            f"{row['iqm']:.4f}",
        ]
        for row in answer["results"]
        if row["metric"] == "value"
    )
    print_table([*keys, "seeds", "mean value (95% interval)", "interquartile mean"], rows)
    for caveat in answer["caveats"]:
        print(caveat)
    print(f"\nRan {answer['ran']} of {answer['cells']} cells. Tables are in {answer['folder']}.")


def _show_files(answer: Answer) -> None:
    print(*answer["files"], sep="\n")


def _show_paper(answer: Answer) -> None:
    from launcher.results.printing import print_table

    columns = "verdict", "claim"
    print_table(columns, ([claim[name] for name in columns] for claim in answer["claims"]))
    print()
    _show_files(answer)
