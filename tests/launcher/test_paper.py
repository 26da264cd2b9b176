import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from environment_server.worlds.solver import MOST_WORK, Solver
from launcher.paper.claims import Claim, claims
from launcher.paper.evidence import INCIDENTAL, Evidence, stopped_by
from launcher.paper.studies import FULL, QUICK, ROADS, Road, studies, write_network
from launcher.paper.writing import write_paper
from launcher.sweeps.cells import Cell, plan_cells
from launcher.sweeps.folder import Finished, Sweep
from launcher.sweeps.pool import Pool
from nearsight.errors import BadInput
from nearsight.settings.experiment import SearchSettings

from support.running import plan_for, train

TINY = replace(
    QUICK,
    teams=(3, 4),
    large_teams=(5,),
    roads=(Road(2, 5, 2, 1), Road(3, 5, 2, 1)),
    learners=("pja", "random"),
    effort=0.0002,
    episodes=16,
)


class HerePool(Pool):
    def run(self, cells, checkpoints):
        for folder, cell in cells.items():
            train(folder, **cell.order(lambda file: file.spelled(file.path))["table"])
            yield cell, None


@pytest.mark.long
def test_the_command_writes_a_page_whose_figures_are_those_of_its_runs():
    answer = write_paper(TINY, Path("out"), HerePool())
    page = Path("out/results.md").read_text()
    assert "| 1.2917 |" in page and "| 1.2844 |" in page  # the exact optima for 3 and 4
    for name in ("distance", "value", "large-teams", "ring", "network"):
        assert f"figures/paper-{name}.svg" in page
        assert Path(f"out/figures/paper-{name}.pdf").read_bytes().startswith(b"%PDF")
    summaries = (json.loads(p.read_text()) for p in Path("out/friend-q").glob("*/*/summary.json"))
    shares = [100 * each["share_of_optimum"] for each in summaries if each["agents"] == 4]
    [friend_q] = [each for each in answer["claims"] if each["claim"].startswith("Friend-Q")]
    assert friend_q["centre"] == pytest.approx(np.mean(shares))
    whole, half = (
        [
            cell.summary
            for cell in Sweep(Path("out", name)).finished()
            if cell.summary["agents"] == 4
        ]
        for name in ("friend-q", "friend-q-halved")
    )
    gain = np.mean([100 - 100 * b["value"] / a["value"] for a, b in zip(whole, half, strict=True)])
    assert f"| Friend-Q on the ring of 4 | {gain:.2f} " in page


@pytest.mark.parametrize(
    "rule",
    [{"stop": "return", "patience": 1}, {"stop": "paper", "epsilon": 0.75}, {"stop": "paper"}],
)
def test_a_rule_applied_to_a_whole_search_chooses_what_a_run_under_it_does(rule):
    settings = "world.agents=6 view.distance=auto training.steps=20000 training.copies=200"
    settings += " evaluation.episodes=64 trace.enabled=false"
    whole = train(Path("whole"), settings, search={"patience": 100})
    real = train(Path("real"), settings, search=rule)
    assert len(whole["distances"]) == 4
    assert real["distances"] == whole["distances"][: len(real["distances"])]
    assert stopped_by(SearchSettings(**rule), whole["distances"])["distance"] == real["distance"]


@pytest.mark.parametrize(
    ("samples", "side", "verdict"),
    [
        ([1, 2, 3, 2, 1], ">", "holds"),
        ([1, 2, 3, 2, 1], "<", "does not hold"),
        ([-3, 4, 5, -2, 1], ">", "unclear"),
        ([0, 0, 0], "<", "does not hold"),
        ([0, 0, 0], "≥", "holds"),
        ([5], ">", "unclear"),
    ],
)
def test_a_verdict_takes_the_whole_interval(samples, side, verdict):
    assert Claim("", "", np.array(samples, float), side, 0).verdict == verdict


@pytest.mark.parametrize(
    ("samples", "verdict"),
    [([-0.1, 0.1, 0], "does not hold"), ([0.2, 0.21, 0.22], "holds"), ([-2, 2, 0], "unclear")],
)
def test_a_difference_that_is_negligible_settles_a_claim_of_one(samples, verdict):
    assert Claim("", "", np.array(samples), ">", 0, negligible=1).verdict == verdict


def made_up(ring, road, friend_q):
    """Evidence in which each search stops, under both rules, at a given distance and value."""

    def search(found, value, widest):
        return [
            {
                "distance": d,
                "value": value * min((d + 1) / (found + 1), 1),
                "value_change": float(d <= found),
            }
            for d in range(widest + 1)
        ]

    def summary(study, varied):
        if study == "rings":
            return {"distances": search(*ring(*varied), varied[0] // 2)}
        if study == "roads":
            return {"distances": search(road(varied), 1, varied[1] // 2)}
        return {"value": friend_q(varied[0])}

    cells = {
        name: [
            Finished("", p, None, summary(name, [p[key] for key in p if key not in INCIDENTAL]))
            for p in grid.points()
        ]
        for name, grid in studies(FULL, Path()).items()
        if name in ("rings", "roads", "friend-q")
    }
    return Evidence(FULL, cells, dict.fromkeys(FULL.teams, 1.0))


def test_every_claim_holds_on_figures_like_the_papers():
    def ring(team, reward):
        return (1, 1.0) if reward == "partial" or team < 4 else (1 + (team > 5), 0.96)

    published = {road[:3]: road.published for road in ROADS}
    evidence = made_up(ring, lambda road: published[tuple(road)], lambda n: 1 if n < 6 else 0.5)
    assert {claim.verdict for claim in claims(evidence)} == {"holds"}


def test_no_claim_holds_on_figures_that_contradict_the_papers():
    evidence = made_up(lambda team, _: (team // 2, 0.5), lambda road: road[1] // 2, lambda n: 1)
    for run in evidence.runs("rings", 7, "global"):
        run["distances"][2]["value"] = 0.1
    assert {claim.verdict for claim in claims(evidence)} == {"does not hold"}


def test_the_largest_ring_is_within_the_solvers_limits():
    assert Solver(plan_for(f"world.agents={FULL.teams[-1]}").world).work <= MOST_WORK


def test_every_cell_of_the_full_studies_can_be_planned():
    write_network(Path())
    for grid in studies(replace(FULL, seeds=1), Path.cwd()).values():
        assert all(isinstance(cell, Cell) for _, cell in plan_cells(grid))


def test_a_folder_of_other_things_is_left_alone():
    Path("results.md").write_text("mine")
    with pytest.raises(BadInput, match="other files"):
        write_paper(TINY, Path(), HerePool())
