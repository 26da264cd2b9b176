"""The parts of the results page that say how it was measured, and whether training sufficed."""

from launcher.paper.claims import FAILS, HOLDS, SAME_VALUE, Claim
from launcher.paper.evidence import Evidence
from launcher.paper.studies import BASELINES, EXAMPLE_TEAM, FIRST_SEED, LARGEST_DENSE_TEAM, REWARDS
from launcher.report.page import Part, TextTable


def method_parts(evidence: Evidence) -> list[Part]:
    return [_plateaus(evidence), _sizes(evidence)]


def _plateaus(evidence: Evidence) -> Part:
    size = evidence.size
    team, learners = size.teams[-1], [name for name in size.learners if name not in BASELINES]
    checked = {
        **{f"ring of {team} at distance 1, {r} reward": ("rings", team, r) for r in REWARDS},
        f"Friend-Q on the ring of {EXAMPLE_TEAM}": ("friend-q", EXAMPLE_TEAM),
        **{f"road of {road.name} cars at distance 2": ("roads", *road[:3]) for road in size.roads},
        **{f"{name} on the ring": ("learners-ring", name) for name in learners},
    }
    rows = []
    for name, (study, *varied) in checked.items():
        check = Claim(name, "", evidence.gain_from_doubling(str(study), *varied), "<", SAME_VALUE)
        verdict = {HOLDS: "yes", FAILS: "no"}.get(check.verdict, check.verdict)
        rows.append([name, check.figure.text(".2f"), verdict])
    text = (
        "These runs were repeated with half the steps, on the same seeds. A value has stopped "
        f"rising if the second half adds less than {SAME_VALUE:g}%, by the whole interval."
    )
    header = "run", "gain from the second half, %", "stopped rising"
    return Part("Whether training was long enough", text, table=TextTable(header, rows))


def _sizes(evidence: Evidence) -> Part:
    rows = []
    for name, cells in evidence.cells.items():
        steps = sorted({cell.varied["training.steps"] / 1e6 for cell in cells} - {0})
        span = f"{steps[0]:.3g}" + f" to {steps[-1]:.3g}" * (len(steps) > 1)
        rows.append([name, len(cells), span, sum("stopped" in cell.summary for cell in cells)])
    text = (
        f"Seeds start at {FIRST_SEED}, since the defaults were tuned on lower ones. Unless "
        "--effort multiplies them, runs take the default steps of nearsight run. Friend-Q on "
        f"rings of more than {LARGEST_DENSE_TEAM} gets a budget of a fifth of those, since its "
        "slowness is the claim. The paper gives neither its worlds' parameters nor its learning "
        "rates, so only ratios and trends can be compared. Each search runs once, through every "
        "distance, and both stopping rules are applied to that record. So a value here is the "
        "score that the rule saw, which can slightly flatter our rule."
    )
    header = "study", "runs", "million steps a distance", "stopped for memory"
    return Part("How this was measured", text, table=TextTable(header, rows))
