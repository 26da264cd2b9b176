"""The learning curve."""

import csv
import io
from collections.abc import Iterator

from environment_server.training.journal import Journal, Training
from nearsight.run_folder import RunFolder
from nearsight.specs import distance_name
from nearsight.system.files import atomically


def curve_rows(journal: Journal) -> Iterator[tuple[int, float, int | str, float]]:
    steps, seconds = 0, 0.0
    for stage in journal.records:
        if isinstance(stage, Training):
            for point in stage.curve:
                when = steps + point.steps, round(seconds + point.seconds, 4)
                yield *when, distance_name(stage.distance), point.total_return / point.episodes
            steps, seconds = steps + stage.steps, seconds + stage.seconds


def write_curve(run: RunFolder, journal: Journal) -> None:
    text = io.StringIO()
    header = "steps", "seconds", "distance", "training_return"
    csv.writer(text, lineterminator="\n").writerows([header, *curve_rows(journal)])
    with atomically(run.curve_file) as file:
        file.write(text.getvalue().encode())
