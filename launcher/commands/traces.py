"""trace summary, show, sql, export, audit and replay."""

import csv
import enum
import itertools
import json
import math
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from launcher.commands.options import Answer, AsJson, Folder, TrustCode, answering, opened
from launcher.results.spreadsheets import spreadsheet_cell
from nearsight.errors import BadInput
from nearsight.run_folder import RunFolder

trace = typer.Typer(help="Study a run's messages.", no_args_is_help=True)
app = typer.Typer()
app.add_typer(trace, name="trace")

ROWS_SHOWN = 20
MOST_TABLE_ROWS = 1000


class Format(enum.StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


@trace.command()
def summary(folder: Folder, as_json: AsJson = False) -> None:
    """Traffic by kind, agent and link, and who holds the others up."""
    from launcher.traces.traffic import traffic

    with answering(as_json, _print_traffic) as answer:
        answer |= traffic(RunFolder.open(folder))


@trace.command()
def show(
    folder: Folder,
    agents: Annotated[
        list[str] | None,
        typer.Option("--agent", metavar="NAME", help="Only this agent. Repeatable."),
    ] = None,
    ticks: Annotated[str, typer.Option(metavar="FROM:UNTIL", help="Which ticks.")] = "0:10",
    as_json: AsJson = False,
) -> None:
    """Read what agents saw, said and did in copy 0."""
    from launcher.traces.conversation import Conversation
    from launcher.traces.names import agent_id, tick_span

    conversation = Conversation(RunFolder.open(folder))
    names = agents or conversation.description["agents"]
    ids = [agent_id(conversation.description, name) for name in names]
    with answering(as_json, _print_conversation) as answer:
        answer["lines"] = list(conversation.lines(ids, *tick_span(ticks)))
        if not answer["lines"]:
            raise BadInput(f"The trace has no contents for ticks {ticks}.")


@trace.command()
def sql(
    folder: Folder,
    query: Annotated[str, typer.Argument(help="DuckDB SQL over messages, truth, views, letters.")],
    style: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.TABLE,
    as_csv: Annotated[bool, typer.Option("--csv", help="Short for --format csv.")] = False,
    as_json: AsJson = False,
) -> None:
    """Query the trace."""
    from launcher.results.printing import print_table
    from launcher.traces import query as queries

    rows = queries.query(RunFolder.open(folder), query)
    columns = next(rows)
    if as_json or style == Format.JSON:
        records = [dict(zip(columns, map(_finite, row), strict=True)) for row in rows]
        print(json.dumps({"columns": columns, "rows": records}, default=str))
    elif as_csv or style == Format.CSV:
        cells = (map(spreadsheet_cell, row) for row in itertools.chain([columns], rows))
        csv.writer(sys.stdout, lineterminator="\n").writerows(cells)
    else:
        print_table(columns, itertools.islice(rows, MOST_TABLE_ROWS))
        if next(rows, None):
            print(f"These are the first {MOST_TABLE_ROWS} rows. Use --csv for all of them.")


@trace.command()
def export(
    folder: Folder,
    perfetto: Annotated[Path, typer.Option(metavar="FILE", help="The JSON file to write.")],
    ticks: Annotated[str, typer.Option(metavar="FROM:UNTIL", help="Which ticks.")] = "0:50",
    as_json: AsJson = False,
) -> None:
    """Write a timeline for Perfetto, with an arrow for each message and letter."""
    from launcher.traces import perfetto as timeline
    from launcher.traces.names import tick_span

    text = "Wrote {messages:,} messages and {letters:,} letters to {file}. Open it in Perfetto."
    with answering(as_json, lambda done: print(text.format(**done))) as answer:
        answer |= timeline.export(RunFolder.open(folder), perfetto, *tick_span(ticks))


@trace.command()
def audit(folder: Folder, as_json: AsJson = False) -> None:
    """Check that no recorded view or mail went beyond its agent's neighbourhood."""
    from launcher.traces import audit as auditing

    with answering(as_json, _print_audit) as answer:
        answer |= auditing.audit(RunFolder.open(folder))


@trace.command()
def replay(
    folder: Folder,
    agent: Annotated[str, typer.Option(metavar="NAME", help="The agent to run again.")],
    trust_code: TrustCode = False,
    as_json: AsJson = False,
) -> None:
    """Run one agent again from its messages alone, and check its actions and what it learned."""
    from launcher.traces import replay as replaying

    text = "Agent {agent} answered all {messages:,} messages as recorded, and learned the same."
    with answering(as_json, lambda done: print(text.format(**done))) as answer:
        answer |= replaying.replay(opened(folder, trust_code), agent)


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _print_traffic(traffic: Answer) -> None:
    from launcher.results.printing import print_table, trace_losses

    print(
        f"{traffic['messages']:,} messages, {traffic['bytes']:,} bytes",
        *trace_losses(traffic),
        sep="\n",
    )
    traffic["by_agent"].sort(key=lambda row: -row.get("held_up_seconds", 0))
    for key, title in (
        ("by_kind", "By kind. The last four columns count copies"),
        ("by_agent", "By agent, in bytes. Those who held the others up longest come first"),
        ("by_link", "By link"),
    ):
        if rows := traffic[key]:
            print(f"\n{title}" + f" ({ROWS_SHOWN} of {len(rows)})" * (len(rows) > ROWS_SHOWN))
            cells = ([_figure(cell) for cell in row.values()] for row in rows[:ROWS_SHOWN])
            print_table([name.replace("_", " ") for name in rows[0]], cells)


def _figure(cell: object) -> object:
    return (
        f"{cell:,}" if isinstance(cell, int) else f"{cell:.3g}" if isinstance(cell, float) else cell
    )


def _print_conversation(answer: Answer) -> None:
    width = max(len(line["agent"]) for line in answer["lines"])
    for (tick, phase), lines in itertools.groupby(
        answer["lines"], lambda x: (x["tick"], x["phase"])
    ):
        print(f"tick {tick} ({phase})")
        for line in lines:
            print(f"  {line['agent']:<{width}}  {line['verb']:<6}  {line['text']}")


def _print_audit(found: Answer) -> None:
    print("Nothing recorded went beyond its agent's neighbourhood.")
    for things in ("views", "letters"):
        if sent := found[f"{things}_sent"]:
            checked = found[f"{things}_checked"]
            print(
                f"Checked {checked:,} of the {sent:,} {things} sent ({100 * checked / sent:.3g}%)."
            )
