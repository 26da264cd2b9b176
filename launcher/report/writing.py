"""Writes the report of whatever a folder holds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from agent.learners import QUICK_TO_LOAD
from environment_server.training.journal import Evaluation
from launcher.report.of_run import run_page, unfinished_page
from launcher.report.of_sweep import sweep_page
from launcher.report.page import FORMATS, export, write_page
from launcher.sweeps.folder import Sweep
from nearsight.errors import BadInput
from nearsight.run_folder import RunFolder
from nearsight.settings.validation import suggest
from nearsight.system.files import check_no_linked_folders


def write_report(folder: Path, formats: Sequence[str]) -> dict[str, Any]:
    kinds = dict.fromkeys(kind.strip().lower() for each in formats for kind in each.split(","))
    for kind in kinds:
        if kind not in FORMATS:
            raise BadInput(f"--export {kind}: there is no such format. {suggest(kind, FORMATS)}")
    if Sweep(folder).manifest_file.exists():
        page = sweep_page(Sweep(folder))
    elif RunFolder(folder).manifest_file.exists():
        run = RunFolder.open(folder)
        page = (
            run_page(run, _evaluate_snapshots)
            if run.summary_file.exists()
            else unfinished_page(run)
        )
    else:
        raise BadInput(f"{folder} is not a run or a sweep: it has no run.json and no sweep.json.")
    check_no_linked_folders(folder)
    files = [write_page(page, folder / "report.html")]
    files += [export(figure, folder / "figures", kind) for figure in page.figures for kind in kinds]
    return {"answer": page.lead, "files": list(map(str, files))}


def _evaluate_snapshots(run: RunFolder) -> dict[int, Evaluation]:
    """A plug-in learner runs confined, as it always does."""
    from launcher.clusters import progress
    from launcher.runs.local_cluster import local_cluster
    from launcher.runs.trained_team import values_of_snapshots

    light = run.settings["learner"]["name"] in QUICK_TO_LOAD
    with local_cluster(in_process=light) as cluster, progress.watching() as watch:
        return values_of_snapshots(run, cluster, watch)
