"""The results page. Every figure and verdict on it is worked out from the runs."""

from collections.abc import Callable, Sequence

import numpy as np

from launcher.paper.claims import FAILS, HOLDS, UNCLEAR, Claim
from launcher.paper.evidence import PAPERS, RULES, BySeed, Evidence, column
from launcher.paper.learners import learner_parts
from launcher.paper.method import method_parts
from launcher.paper.studies import EXAMPLE_TEAM, FARTHEST_ON_A_RING, FARTHEST_ON_A_ROAD, REWARDS
from launcher.report import plots
from launcher.report.page import Page, Part, Row, TextTable, Tile
from launcher.results.estimates import Estimate, estimate
from nearsight.settings.experiment import SearchSettings

EPSILONS = 0.05, 0.1, 0.2, 0.5, 1.0

Lines = dict[str, Callable[[int], BySeed]]
"""Each series of a chart, as a function of the team's size."""


def results_page(evidence: Evidence, claims: Sequence[Claim]) -> Page:
    verdicts = [claim.verdict for claim in claims]
    counts = {verdict: verdicts.count(verdict) for verdict in (HOLDS, FAILS, UNCLEAR)}
    lead = (
        f"Of {len(claims)} claims of the PJA paper, {counts[HOLDS]} hold, "
        f"{counts[FAILS]} do not, and {counts[UNCLEAR]} cannot be decided."
    )
    tiles = [Tile(verdict.capitalize(), str(count), "claims") for verdict, count in counts.items()]
    of_the_paper = (
        part(evidence) for part in (_distances, _epsilons, _values, _widening, _vehicles)
    )
    beyond = _large_teams(evidence), *learner_parts(evidence)
    return Page(
        "Results", lead, tiles, [_claims(claims), *of_the_paper, *beyond, *method_parts(evidence)]
    )


def _figure(samples: BySeed) -> Estimate:
    return estimate(samples.tolist())


def _claims(claims: Sequence[Claim]) -> Part:
    text = (
        f"Each figure is a mean over {len(claims[0].samples)} seeds, with its 95% "
        "interval unless all seeds agree. The paper states its claims in words, so the bounds are "
        "our reading of them, and were fixed before these runs. A claim holds if the whole "
        "interval meets its bound, and does not hold if none of it does. A claim of a difference "
        "also fails if the whole interval is within the range that counts as none. The paper does "
        "not give the ε of its stopping rule, so verdicts use ours, which keeps the shortest "
        "distance that earns within 1% of the best. The sections below show both rules."
    )
    rows = [
        (
            *each[:2],
            f"{each.side} {each.bound:g}",
            f"±{each.negligible:g}" if each.negligible else "",
            each.figure.text(".4g" if abs(each.figure.centre) >= 10 else ".2f"),
            each.verdict,
        )
        for each in claims
    ]
    header = "claim", "measure", "needs", "counts as none", "our figure", "verdict"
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
    text = (
        "The world is SysAdmin on a one-way ring, where an agent sees everything at half the "
        f"ring's size. Searches end at distance {FARTHEST_ON_A_RING}, since a wider table would "
        "have more entries than a run has steps. So on rings of 6 and 7, that figure means that "
        "the rule had not stopped before it."
    )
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


def _widening(evidence: Evidence) -> Part:
    def cell(team: int, reward: str, distance: int) -> str:
        return f"{np.median(evidence.percent_at(team, reward, distance)):.1f}"

    distances = range(FARTHEST_ON_A_RING + 1)
    rows = [
        [team, reward, *(cell(team, reward, distance) for distance in distances)]
        for team in evidence.size.teams
        for reward in REWARDS
        if team >= EXAMPLE_TEAM
    ]
    text = (
        "The median value at each distance of the search, in % of the optimum. The figure at "
        "distance 0 is what PJA learns when blind, which is less than the best blind policy earns."
    )
    header = "agents", "reward", *(f"distance {distance}" for distance in distances)
    return Part("What each widening gains", text, table=TextTable(header, rows))


def _vehicles(evidence: Evidence) -> Part:
    rows = [
        [
            *(road.name, f"{road.space:.0f}"),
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
        "road, so the share that is needed falls even if the distance found stays the same. "
        f"Searches end at distance {FARTHEST_ON_A_ROAD}, and a rule that has not stopped by then "
        "is given the last distance."
    )
    return Part("Table 1: vehicles", text, table=TextTable([*header, *ours], rows))


def _large_teams(evidence: Evidence) -> Part:
    def value(reward: str) -> Callable[[int], BySeed]:
        return lambda team: column(evidence.runs("large-teams", team, reward), "value")

    teams, lines = evidence.size.large_teams, {f"{each} reward": value(each) for each in REWARDS}
    gain: Lines = {"difference": lambda team: value("partial")(team) - value("global")(team)}
    marks, _ = _by_team(teams, lines, ".3f")
    figure = plots.estimates("paper-large-teams", marks, plots.categories("agents", teams), "value")
    text = (
        "This goes beyond the paper: PJA at distance 1 on larger rings, over "
        f"{len(value('global')(teams[0]))} seeds. Every size gets the same steps, since the "
        "question is how fast each reward teaches."
    )
    table = _by_team(teams, lines | gain, ".3f")[1]
    return Part("Partial against global reward in large teams", text, [figure], table)
