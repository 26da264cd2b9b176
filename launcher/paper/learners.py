"""The part of the results page that compares the learners."""

from statistics import fmean

from launcher.paper.evidence import Evidence, Summary, column
from launcher.paper.studies import COMPARED_TEAM
from launcher.report import plots
from launcher.report.page import Part, TextTable
from launcher.results.bits import total_bits
from launcher.results.estimates import estimate


def learner_parts(evidence: Evidence) -> list[Part]:
    left_out = "" if "ppo" in evidence.size.learners else " ppo is left out, as it needs PyTorch."
    seeds = len(evidence.runs("learners-ring", evidence.size.learners[0]))
    on_the_ring = (
        f"This goes beyond the paper: SysAdmin on a ring of {COMPARED_TEAM}, over {seeds} seeds. "
        "Each learner has its "
        "default steps, copies, rates, distance and reward, except that poem has no restarts. Bits "
        "are what one agent receives about the others for one decision, when it acts and while it "
        f"trains. Bytes count all of the team's messages on the wire in training.{left_out}"
    )
    on_a_network = (
        "The same comparison on the marriages among 15 families of Renaissance Florence, from John "
        "Padgett's data as networkx has it. A family has from 1 to 6 links."
    )
    return [
        _compared(evidence, "ring", "The learners on a ring", on_the_ring),
        _compared(evidence, "network", "The learners on a real network", on_a_network),
    ]


def _compared(evidence: Evidence, where: str, title: str, text: str) -> Part:
    runs = {name: evidence.runs(f"learners-{where}", name) for name in evidence.size.learners}
    values = {name: estimate(column(seeds, "value").tolist()) for name, seeds in runs.items()}
    ranked = sorted(runs, key=lambda name: -values[name].centre)
    marks = [plots.mark(name, _bits(runs[name]), values[name]) for name in ranked]
    figure = plots.estimates(f"paper-{where}", marks, plots.amounts("bits a decision"), "value")
    rows = [
        (
            name,
            values[name].text(".3f"),
            f"{_bits(runs[name]):.1f}",
            f"{_bits(runs[name], 'training_bits_per_decision'):.1f}",
            f"{column(runs[name], 'steps').mean() / 1e6:.3g}",
            f"{column(runs[name], 'bytes_per_step').mean():.0f}",
            f"{column(runs[name], 'memory_bytes').mean() / 1000:,.0f}",
        )
        for name in ranked
    ]
    costs = "bits a decision", "in training", "million steps", "bytes a step", "memory, kB"
    return Part(title, text, [figure], TextTable(("learner", "value", *costs), rows))


def _bits(runs: list[Summary], kind: str = "bits_per_decision") -> float:
    return fmean(total_bits(run, kind) or 0 for run in runs)
