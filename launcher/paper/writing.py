"""Runs the studies, and writes the results page and its figures."""

import logging
from pathlib import Path
from typing import Any

from environment_server.worlds.solver import Solver
from launcher.experiments.given import GivenSettings
from launcher.experiments.planning import make_world
from launcher.paper.claims import claims
from launcher.paper.evidence import Evidence
from launcher.paper.results import results_page
from launcher.paper.studies import NETWORK_FILE, Size, studies, write_network
from launcher.report.page import FORMATS, export, write_page
from launcher.sweeps.folder import Sweep
from launcher.sweeps.grid import describe
from launcher.sweeps.pool import Pool
from launcher.sweeps.sweep import run_sweep
from nearsight.errors import BadInput, RunFailed

log = logging.getLogger(__name__)


def write_paper(size: Size, out: Path, pool: Pool) -> dict[str, Any]:
    grids = studies(size, out.resolve())
    if out.is_dir() and any(out.iterdir()) and not (out / NETWORK_FILE).exists():
        raise BadInput(f"{out} already holds other files. Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    write_network(out)
    log.info("Solving rings of up to %d exactly", size.teams[-1])
    optima = {team: _optimum(team) for team in size.teams}
    failures = []
    for name, grid in grids.items():
        log.info("Study: %s", name)
        for cell in run_sweep(grid, out / name, pool, checkpoints=False)["failed"]:
            failures.append(f"{name}, {describe(cell['varied'])}: {cell['error']}")
    if failures:
        count = f"Cells failed: {len(failures)}. The same command tries them again."
        raise RunFailed(f"{count}\n{failures[0]}")
    evidence = Evidence(size, {name: Sweep(out / name).finished() for name in grids}, optima)
    tested = claims(evidence)
    page = results_page(evidence, tested)
    for figure in page.figures:
        for kind in FORMATS:
            export(figure, out / "figures", kind)
    files = [write_page(page, out / name) for name in ("report.html", "results.md")]
    return {
        "claims": [
            {"claim": each.words, "verdict": each.verdict} | each.figure._asdict()
            for each in tested
        ],
        "files": [*map(str, files), str(out / "figures")],
    }


def _optimum(team: int) -> float:
    world, _ = make_world(GivenSettings({"world": {"agents": team}}))
    return Solver(world).optimum()
