"""Who sent how much to whom, and who kept the others waiting."""

from typing import Any

import duckdb

from nearsight.run_folder import RunFolder
from nearsight.trace.format import losses
from nearsight.trace.sql import connect, describe, rows_of, server_name

COUNTS = ("delivered", "lost", "late", "refused")


def traffic(run: RunFolder) -> dict[str, Any]:
    description = describe(run.trace_folder)
    with connect(run.trace_folder) as database:
        totals = ", ".join(f"sum({name}) AS {name}" for name in ("bytes", *COUNTS))
        database.execute(
            f"""CREATE TABLE links AS
            SELECT sender, receiver, kind, sum(count) AS messages, {totals}
            FROM messages GROUP BY ALL"""
        )
        grouped = f"sum(messages) AS messages, {totals} FROM links GROUP BY ALL ORDER BY bytes DESC"
        by_kind = rows_of(database, f"SELECT kind, {grouped}, kind")
        by_link = rows_of(database, f"SELECT sender, receiver, {grouped}, sender, receiver")
        waits = {row.pop("agent"): row for row in _waits(database, description["agents"])}
    by_agent = {name: {"agent": name, "sent": 0, "received": 0} for name in description["agents"]}
    for link in by_link:
        for end, direction in (("sender", "sent"), ("receiver", "received")):
            if link[end] in by_agent:
                by_agent[link[end]][direction] += link["bytes"]
    return {
        "messages": sum(kind["messages"] for kind in by_kind),
        "bytes": sum(kind["bytes"] for kind in by_kind),
        "by_kind": by_kind,
        "by_agent": [row | waits.get(name, {}) for name, row in by_agent.items()],
        "by_link": by_link,
        **losses(description),
    }


def _waits(database: duckdb.DuckDBPyConnection, agents: list[str]) -> list[dict[str, Any]]:
    """An agent holds a round up for as long as its reply is the only one missing."""
    return rows_of(
        database,
        """WITH timed AS (
            FROM messages WHERE tick IS NOT NULL AND kind <> 'letter'
        ), rounds AS (
            SELECT round, arg_max(sender, time) AS agent, max(time, 2) AS latest
            FROM timed WHERE receiver = $server GROUP BY round HAVING count(*) = $agents
        ), last AS (
            SELECT agent, count(*) AS rounds_last, sum(latest[1] - latest[-1]) AS held_up_seconds
            FROM rounds GROUP BY agent
        ), turns AS (
            SELECT if(sender = $server, receiver, sender) AS agent,
                2 * favg(if(sender = $server, -time, time)) AS mean_reply_seconds
            FROM timed SEMI JOIN rounds USING (round) GROUP BY ALL
        )
        SELECT agent, mean_reply_seconds,
            coalesce(rounds_last, 0) AS rounds_last, coalesce(held_up_seconds, 0) AS held_up_seconds
        FROM turns LEFT JOIN last USING (agent)""",
        server=server_name(agents),
        agents=len(agents),
    )
