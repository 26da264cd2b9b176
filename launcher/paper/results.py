"""The results page. Every figure and verdict on it is worked out from the runs."""

from collections.abc import Callable, Sequence
from statistics import fmean

from launcher.paper.claims import FAILS, HOLDS, UNCLEAR, Claim
from launcher.paper.evidence import PAPERS, RULES, BySeed, Evidence, column
from launcher.paper.studies import COMPARED_TEAM, REWARDS, studies
from launcher.report import plots
from launcher.report.page import Page, Part, Row, TextTable, Tile
from launcher.results.bits import total_bits
from launcher.results.estimates import Estimate, estimate
from nearsight.settings.experiment import SearchSettings

EPSILONS = 0.05, 0.1, 0.2, 0.5, 1.0

Lines = dict[str, Callable[[int], BySeed]]
"""Each series of a chart, as a function of the team's size."""


def results_page(evidence: Evidence, claims: Sequence[Claim]) -> Page:
    verdicts = [claim.verdict for claim in claims]
    counts = {verdict: verdicts.count(verdict) for verdict in (HOLDS, FAILS, UNCLEAR)}
    lead = (
        f"Of {len(claims)} tests of the PJA paper's claims, {counts[HOLDS]} hold, "
        f"{counts[FAILS]} do not, and {counts[UNCLEAR]} cannot be decided."
    )
    tiles = [Tile(verdict.capitalize(), str(count), "tests") for verdict, count in counts.items()]
    parts = [_distances, _epsilons, _values, _vehicles, _large_teams, _learners, _method]
    return Page("Results", lead, tiles, [_claims(claims), *(part(evidence) for part in parts)])


def _figure(samples: BySeed) -> Estimate:
    return estimate(samples.tolist())


def _claims(claims: Sequence[Claim]) -> Part:
    text = (
        f"Each figure is a mean over {len(claims[0].samples)} seeds, with its 95% "
        "interval unless all seeds agree. A verdict needs the whole interval on one side of the "
        "bound. The paper states its claims in words, so the bounds are our reading of them. Its "
        "stopping rule widens the view until no state's value moves by ε, so verdicts under it "
        "depend on ε. Ours keeps the shortest distance that earns within 1% of the best."
    )
    rows = [
        (
            *(("", "") if index and claims[index - 1].words == each.words else each[:2]),
            f"{each.side} {each.bound:g}",
            each.rule,
            each.figure.text(".4g" if abs(each.figure.centre) >= 10 else ".2f"),
            each.verdict,
        )
        for index, each in enumerate(claims)
    ]
    header = "claim", "measure", "needs", "rule", "our figure", "verdict"
    return Part("The claims", text, table=TextTable(header, rows))


def _by_team(teams: Sequence[int], lines: Lines, spec: str) -> tuple[list[Row], TextTable]:
    figures = {(name, team): _figure(line(team)) for name, line in lines.items() for team in teams}
    marks = [plots.mark(*place, figure) for place, figure in figures.items()]
    rows = [[team, *(figures[name, team].text(spec) for name in lines)] for team in teams]
    return marks, TextTable(["agents", *lines], rows)


def _each_search(measure: Callable[[int, str, SearchSettings], BySeed]) -> Lines:
    def line(reward: str, rule: SearchSettings) -> Callable[[int], BySeed]:
        return lambda team: measure(team, reward, rule)

    return {
        f"{reward} reward, {'our' if name == 'ours' else name} rule": line(reward, rule)
        for name, rule in RULES.items()
        for reward in REWARDS
    }


def _distances(evidence: Evidence) -> Part:
    teams = evidence.size.teams
    marks, table = _by_team(teams, _each_search(evidence.distance), ".2g")
    everything = [plots.mark("sees everything", n, Estimate(n // 2, None, None)) for n in teams]
    x = plots.categories("agents", teams)
    figure = plots.estimates("paper-distance", marks + everything, x, "distance found")
    text = "SysAdmin on a one-way ring. An agent sees everything at half the ring's size."
    return Part("Figure 2: the distance found", text, [figure], table)


def _epsilons(evidence: Evidence) -> Part:
    team = evidence.size.teams[-1]
    rules = [PAPERS.model_copy(update={"epsilon": epsilon}) for epsilon in EPSILONS]
    rows = [
        [reward, *(_figure(evidence.distance(team, reward, rule)).text(".2g") for rule in rules)]
        for reward in REWARDS
    ]
    searches = (cell.summary["distances"] for cell in evidence.cells["roads"])
    least = min(trial["value_change"] for search in searches for trial in search[1:])
    text = (
        f"The paper does not give its ε, and the rest of this page uses {PAPERS.epsilon:g}. Here "
        f"is the distance that {team} agents find with others. On the roads below, every widening "
        f"moved some value by {least:.2g} or more, so no smaller ε stops the search there."
    )
    table = TextTable(["reward", *(f"ε = {epsilon:g}" for epsilon in EPSILONS)], rows)
    return Part("How the paper's rule depends on ε", text, table=table)


def _values(evidence: Evidence) -> Part:
    teams, lines = evidence.size.teams, _each_search(evidence.percent)
    marks, table = _by_team(teams, lines | {"Friend-Q": evidence.friend_q}, ".1f")
    rows = [[*row, f"{evidence.optima[n]:.4f}"] for n, row in zip(teams, table.rows, strict=True)]
    x = plots.categories("agents", teams)
    figure = plots.estimates("paper-value", marks, x, "% of the optimum", optimum=100)
    text = (
        "The value at the distance found, in % of the exact optimum. Friend-Q is PJA that sees "
        "everything from the start, with global reward. The paper takes Friend-Q for the optimum "
        "and estimates it for 6 and 7 agents, while ours is solved exactly. A learner can score "
        "over 100 through evaluation noise."
    )
    table = TextTable([*table.header, "optimum"], rows)
    return Part("Figure 3: the value", text, [figure], table)


def _vehicles(evidence: Evidence) -> Part:
    rows = [
        [
            *(f"{road.lanes} × {road.length}, {road.cars}", f"{road.space:.0f}"),
            *(road.widest, road.published),
            *(
                _figure(column(evidence.on_road(road, rule), name)).text(spec)
                for rule in RULES.values()
                for name, spec in (("distance", ".2g"), ("value", ".2f"))
            ),
        ]
        for road in evidence.size.roads
    ]
    header = "lanes × length, cars", "space a car", "largest distance", "published distance"
    ours = "distance, our rule", "its value", "distance, paper's rule", "its value"
    text = (
        "The highway world with global reward. The paper does not give its driving rules, so these "
        "are our own, and other rules could need other distances. For its last road it prints a "
        "largest distance of 13, where half the loop is 14. The largest distance grows with the "
        "road, so the share that is needed falls even if the distance found stays the same."
    )
    return Part("Table 1: vehicles", text, table=TextTable([*header, *ours], rows))


def _large_teams(evidence: Evidence) -> Part:
    def value(reward: str) -> Callable[[int], BySeed]:
        return lambda team: column(evidence.runs("large-teams", team, reward), "value")

    teams, lines = evidence.size.large_teams, {f"{each} reward": value(each) for each in REWARDS}
    gain: Lines = {"difference": lambda team: value("partial")(team) - value("global")(team)}
    marks, _ = _by_team(teams, lines, ".3f")
    figure = plots.estimates("paper-large-teams", marks, plots.categories("agents", teams), "value")
    text = "Beyond the paper: PJA at distance 1 on larger rings, with the same steps for each size."
    table = _by_team(teams, lines | gain, ".3f")[1]
    return Part("Partial against global reward in large teams", text, [figure], table)


def _learners(evidence: Evidence) -> Part:
    runs = {name: evidence.runs("learners", name) for name in evidence.size.learners}
    values = {name: _figure(column(seeds, "value")) for name, seeds in runs.items()}
    sent, kept = (
        {name: float(column(seeds, cost).mean()) for name, seeds in runs.items()}
        for cost in ("bytes_per_step", "memory_bytes")
    )
    bits = {name: fmean(total_bits(run) or 0 for run in seeds) for name, seeds in runs.items()}
    training_bits = {
        name: fmean(total_bits(run, "training_bits_per_decision") or 0 for run in seeds)
        for name, seeds in runs.items()
    }
    ranked = sorted(runs, key=lambda name: -values[name].centre)
    marks = [plots.mark(name, bits[name], values[name]) for name in ranked]
    figure = plots.estimates("paper-learners", marks, plots.amounts("bits a decision"), "value")
    rows = [
        (
            name,
            runs[name][0]["distance"],
            values[name].text(".3f"),
            f"{bits[name]:.1f}",
            f"{training_bits[name]:.1f}",
            f"{sent[name]:.0f}",
            f"{kept[name] / 1000:,.0f}",
        )
        for name in ranked
    ]
    text = (
        f"Beyond the paper: a ring of {COMPARED_TEAM} with the same steps for all and no restarts. "
        "Each learner has its default rates, distance and reward. "
        "Bits are what one agent receives about the others for one decision, when it acts and "
        "while it trains. Bytes count all of the team's messages on the wire in training."
    )
    costs = "bits a decision", "in training", "bytes a step", "memory, kB"
    table = TextTable(("learner", "distance", "value", *costs), rows)
    return Part("The learners compared", text, [figure], table)


def _method(evidence: Evidence) -> Part:
    rows = []
    for name, grid in studies(evidence.size).items():
        cells, table = evidence.cells[name], grid.base.table
        sizes = (
            table["training"]["steps"],
            table["training"]["copies"],
            table["evaluation"]["episodes"],
        )
        early = sum("stopped" in cell.summary for cell in cells)
        rows.append([name, len(cells), *(f"{size:,}" for size in sizes), early])
    header = "study", "runs", "steps a distance", "copies", "evaluation episodes", "stopped early"
    text = (
        "Unless --effort multiplies them, all studies but long-training take far fewer steps than "
        "nearsight run does by default on these worlds. Wide views suffer most from that. "
        "The paper gives neither its worlds' parameters nor its learning rates, so only ratios and "
        "trends can be compared. Each search runs once, through every distance, and both stopping "
        "rules are applied to that record. So a value here is the score that the rule saw, which "
        "can slightly flatter our rule."
    )
    return Part("How this was measured", text, table=TextTable(header, rows))
