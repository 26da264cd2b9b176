"""The learning curve, and the curves of what learners logged."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path

from environment_server.training.journal import CurvePoint, Journal, Training
from launcher.results.spreadsheets import spreadsheet_cell
from nearsight.run_folder import LOGGED_COLUMNS, RunFolder
from nearsight.specs import distance_name
from nearsight.system.files import atomically


def curve_points(journal: Journal) -> Iterator[tuple[int, float, int | str, CurvePoint]]:
    """Each point, after the run's steps and seconds up to it, and its distance."""
    steps, seconds = 0, 0.0
    for stage in journal.records:
        if isinstance(stage, Training):
            for point in stage.curve:
                when = steps + point.steps, round(seconds + point.seconds, 4)
                yield *when, distance_name(stage.scope.states), point
            steps, seconds = steps + stage.steps, seconds + stage.seconds


def write_curves(run: RunFolder, journal: Journal) -> None:
    returns = [(*when, p.total_return / p.episodes) for *when, p in curve_points(journal)]
    write_rows(run.curve_file, ("steps", "seconds", "distance", "training_return"), returns)
    logged = [
        (steps, spreadsheet_cell(name), tally.mean, tally.lowest, tally.highest)
        for steps, _, _, point in curve_points(journal)
        for name, tally in point.logged.items()
    ]
    if logged:
        write_rows(run.logged_file, LOGGED_COLUMNS, logged)


def write_rows(path: Path, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    with atomically(path) as file:
        file.write(text.getvalue().encode())
