"""What each flow is worth, by name."""

from typing import Any

from scipy.special import stdtrit

from environment_server.plan import Plan
from environment_server.training.journal import Explanation
from launcher.results.printing import print_table

LINKS_SHOWN = 40


def links_of(plan: Plan, explanation: Explanation) -> list[dict[str, Any]]:
    """The most valuable first."""
    names, links = plan.flow_names, []
    for worth in sorted(explanation.flows or (), key=lambda each: -each.value_lost):
        half = float(stdtrit(worth.episodes - 1, 0.975)) * worth.standard_error
        links.append(
            dict(zip(("reader", "source", "carries"), names.of(worth.flow), strict=True))
            | worth.model_dump(include={"bits", "decisions_changed", "value_lost", "episodes"})
            | {"value_lost_ci95": [worth.value_lost - half, worth.value_lost + half]}
        )
    return links


def print_links(answer: dict[str, Any]) -> None:
    if not (links := answer["links"]):
        return print("These agents receive nothing about each other while they act.")
    header = (
        "reader",
        "source",
        "carries",
        "bits",
        "decisions changed",
        "value lost",
        "95% interval",
    )
    rows = (
        [
            *(link["reader"], link["source"], link["carries"], f"{link['bits']:.2f}"),
            *(f"{link['decisions_changed']:.1%}", f"{link['value_lost']:z.4f}"),
            "{:z.4f} to {:z.4f}".format(*link["value_lost_ci95"]),
        ]
        for link in links[:LINKS_SHOWN]
    )
    print_table(header, rows)
    more = f" Use --json for all {len(links)} flows." * (len(links) > LINKS_SHOWN)
    return print(f"With nothing shuffled, the team earns {answer['value']:.4f}.{more}")
