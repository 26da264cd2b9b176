"""Who receives what from whom and, once `nearsight explain` has run, what each flow is worth."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import altair as alt
import numpy as np

from launcher.report import plots
from launcher.report.page import COLOURS, INK, Figure, Row
from launcher.report.placing import MOST_LINKS, Placed
from launcher.results.estimates import Estimate

MOST_RANKED = 12
NO_CLEAR_WORTH, GREY = "no clear worth", "#c5ccd4"
BEND, GAP = 0.16, 13


def unmeasured(
    description: dict[str, Any],
    placed: Placed,
    reach: float,
    needs: Sequence[Sequence[str]] | None,
    mailed: Sequence[tuple[str, str]],
) -> list[Row]:
    """The flows that the settings and the trace show. `mailed` has each sender and receiver."""
    names = description["agents"]
    if needs is None or description["moving"]:
        needs = [
            (names[reader], names[source], "state")
            for reader, hops in enumerate(placed.hops)
            for source in range(len(placed.hops))
            if source != reader and hops.get(source, math.inf) <= reach
        ]
    flows = [*needs, *((receiver, sender, "mail") for sender, receiver in mailed)]
    return [dict(zip(("reader", "source", "carries"), flow, strict=True)) for flow in flows]


def arrows(names: list[str], placed: Placed, flows: Sequence[Row]) -> Figure:
    """One arrow for each pair, in the colour of what matters most in it."""
    ids = {name: number for number, name in enumerate(names[: len(placed.places)])}
    by_pair = defaultdict[tuple[str, str], list[Row]](list)
    for flow in flows:
        if flow["source"] in ids and flow["reader"] in ids:
            by_pair[flow["source"], flow["reader"]].append(flow)
    pairs = [_pair(*ends, each) for ends, each in list(by_pair.items())[:MOST_LINKS]]
    pairs.sort(key=lambda pair: pair["worth"])  # The best are drawn last, on top.
    most = max((pair["worth"] for pair in pairs), default=0)
    thickest, gap = (5, GAP) if len(pairs) <= 80 else (3.5, GAP * (0.8 if placed.few else 0.2))
    points = []
    for number, pair in enumerate(pairs):
        width = 0.8 + (thickest - 0.8) * (pair["worth"] / most if most else 0.25)
        start, end = (placed.places[ids[pair[role]]] for role in ("source", "reader"))
        curve, angle = _curve(start, end, gap)
        head = (3 + 2 * width) ** 2 * (1 if placed.few else 0.3)
        points += [
            pair
            | {"arrow": number, "order": order, "x": x, "y": y}
            | {"width": width, "angle": angle, "head": head}
            for order, (x, y) in enumerate(curve)
        ]
    tables = {"pairs": pairs, "points": points, "nodes": placed.nodes(names), "links": placed.links}
    return Figure("flows", _chart(placed, {pair["carries"] for pair in pairs}), tables)


def ranking(links: Sequence[Row]) -> Figure:
    rows = [
        plots.mark(
            f"{link['source']} → {link['reader']}: {link['carries']}",
            None,
            Estimate(link["value_lost"], *link["value_lost_ci95"]),
        )
        for link in links[:MOST_RANKED]
    ]
    return plots.ranking("worth", rows, "value lost when it is shuffled")


def _pair(source: str, reader: str, flows: list[Row]) -> Row:
    pair = {"source": source, "reader": reader}
    if "value_lost" not in flows[0]:
        return pair | {"carries": " and ".join(each["carries"] for each in flows[:3]), "worth": 0}
    clear = [each for each in flows if each["value_lost_ci95"][0] > 0]
    carries = (
        max(clear, key=lambda each: each["value_lost"])["carries"] if clear else NO_CLEAR_WORTH
    )
    return pair | {"carries": carries, "worth": sum(each["value_lost"] for each in clear)}


def _curve(start: Any, end: Any, gap: float) -> tuple[list[list[float]], float]:
    """It bends to its right, so that the two directions of a link lie apart."""
    along = end - start
    middle = (start + end) / 2 + np.array([along[1], -along[0]]) * BEND
    leaving, arriving = (way / max(np.hypot(*way), 1e-9) for way in (middle - start, end - middle))
    points = np.array([start + gap * leaving, middle, end - 1.3 * gap * arriving])
    return points.round(1).tolist(), round(math.degrees(math.atan2(*arriving)) % 360, 1)


def _chart(placed: Placed, carried: set[str]) -> alt.TopLevelMixin:
    domain = sorted(carried - {NO_CLEAR_WORTH})
    colours = [COLOURS[n % len(COLOURS)] for n in range(len(domain))]
    if NO_CLEAR_WORTH in carried:
        domain, colours = [*domain, NO_CLEAR_WORTH], [*colours, GREY]
    legend = alt.Legend(title=None, orient="bottom", columns=4, symbolType="circle")
    points = alt.Chart(alt.NamedData("points")).encode(
        *placed.axes,
        alt.Color("carries:N", scale=alt.Scale(domain=domain, range=colours), legend=legend),
        tooltip=["source:N", "reader:N", "carries:N", alt.Tooltip("worth:Q", format=".3~g")],
    )
    nodes = alt.Chart(alt.NamedData("nodes")).encode(*placed.axes, tooltip="agent:N")
    short = "length(datum.agent) <= 3"
    layers = [
        placed.lines("#e9ecef"),
        points.mark_line(interpolate="basis").encode(
            alt.StrokeWidth("width:Q", scale=None), detail="arrow:N", order="order:Q"
        ),
        points.transform_filter("datum.order == 2")
        .mark_point(shape="triangle", filled=True, opacity=1)
        .encode(alt.Angle("angle:Q", scale=None), alt.Size("head:Q", scale=None)),
        nodes.mark_circle(
            size=400 if placed.few else 14, color="white", stroke=INK, strokeWidth=1, opacity=1
        ),
        nodes.transform_filter("true" if placed.few else "false")
        .mark_text(color=INK, fontSize=11, limit=110, dy=alt.ExprRef(f"{short} ? 0 : -18"))
        .encode(text="agent:N"),
    ]
    chart: alt.TopLevelMixin = alt.layer(*layers, width=placed.width, height=placed.height)
    return chart
