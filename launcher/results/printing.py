"""Results as people read them."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from launcher.results.bits import distance_text, total_bits
from launcher.results.caveats import BOUND_MEANS, widened_text

NAMES_SHOWN = 6


def text_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> Table:
    table = Table(box=None, title=title, title_justify="left", title_style="bold", pad_edge=False)
    for name in header:
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        table.add_row(*(Text("" if cell is None else str(cell)) for cell in row))
    return table


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    console = Console()
    console.width = console.width if console.is_terminal else 10_000
    console.print(text_table(header, rows, title))


def print_summary(summary: dict[str, Any]) -> None:
    if tried := summary.get("distances"):
        header = "distance", "value", "95% interval", "bits a decision", "memory", ""
        rows = [_tried(each, summary, afresh=False) for each in tried]
        rows += [_tried(each, summary, afresh=True) for each in summary.get("narrowed", [])]
        print_table(header, rows)
        print()
    lines = {"value": f"{summary['value']:.4f}  (95%: {_interval(summary)})"}
    if widened := widened_text(summary):
        lines["widened"] = f"by the learner's defaults: {widened}"
    if "optimum" in summary:
        share = summary.get("share_of_optimum")
        reached = "" if share is None else f"  (reached {share:.1%})"
        lines["optimum"] = f"{summary['optimum']:.4f}{reached}"
    if "bound" in summary:
        lines["bound"] = f"{summary['bound']:.4f}  ({BOUND_MEANS})"
    lines |= {
        name: f"{rate:.4g} per agent-step" for name, rate in summary.get("events", {}).items()
    }
    for name, mean in summary.get("results", {}).items():
        lines[name] = "{:.2f}  (95%: {:.2f} to {:.2f})".format(mean, *summary["results_ci95"][name])
    lines |= {"agents": summary["agents"], "distance": distance_text(summary)}
    if pruning := summary.get("pruning"):
        unpruned = pruning["unpruned"]
        lines["needs"] = (
            f"{len(summary['needs'])} of {pruning['flows']} flows, listed in needs.csv. With all, "
            f"the team earned {unpruned['value']:.4f} for {total_bits(unpruned):.2f} bits"
        )
    if bits := summary.get("bits_per_decision"):
        lines["receives"] = (
            f"{sum(bits.values()):.2f} bits a decision about others "
            f"({bits['sight']:.2f} by sight, {bits['mail']:.2f} by mail)"
        )
    if "factored" in (forms := summary.get("value_functions", {})):
        lines["values"] = "; ".join(f"{form} for {_some(forms[form])}" for form in sorted(forms))
    if names := summary.get("unverified_agents"):
        lines["unverified"] = f"the learners of agents {', '.join(names)}"
    if cause := summary.get("unconfined_because"):
        lines["confined"] = f"no: {cause}"
    if rate := summary.get("agent_steps_per_second"):
        lines["training"] = (
            f"{summary['steps']:,} steps in {summary['training_seconds']:.1f} s, "
            f"{rate / 1e6:.3g} M agent-steps a second"
        )
    if "resumed_from_step" in summary:
        lines["resumed"] = f"from step {summary['resumed_from_step']:,}"
    lines |= {name: summary[name] for name in ("stopped", "folder") if name in summary}
    for name, text in lines.items():
        print(f"{name:<10} {text}")
    for loss in trace_losses(summary.get("trace", {})):
        print(loss)


def trace_losses(trace: dict[str, Any]) -> list[str]:
    losses = {
        "contents_dropped_from_round": "has no contents",
        "totals_from_round": "has only totals per link",
    }
    return [
        f"To stay within trace.limit_mb, the trace {loss} from round {trace[key]:,} on."
        for key, loss in losses.items()
        if trace.get(key) is not None
    ]


def _some(agents: list[str]) -> str:
    listed = ", ".join(agents[:NAMES_SHOWN]) + ", ..." * (len(agents) > NAMES_SHOWN)
    return f"{len(agents)} agent{'s' * (len(agents) > 1)} ({listed})"


def _interval(figures: dict[str, Any]) -> str:
    return "{:.4f} to {:.4f}".format(*figures["value_ci95"])


def _tried(figures: dict[str, Any], summary: dict[str, Any], afresh: bool) -> list[object]:
    value, memory = f"{figures['value']:.4f}", decimal(figures["memory_bytes"])
    alike = distance_text(figures) == distance_text(summary)
    mark = "chosen" if alike and afresh == summary.get("trained_afresh", False) else ""
    bits = total_bits(figures)
    return [
        f"afresh at {distance_text(figures)}" if afresh else distance_text(figures),
        value,
        _interval(figures),
        "" if bits is None else f"{bits:.2f}",
        memory,
        mark,
    ]
