"""What must be said beside a value, because agents may have known more than the user asked."""

from collections.abc import Iterable, Mapping
from typing import Any

from nearsight.settings.inline_toml import inline

BOUND_MEANS = "for one controller that sees the hidden state. A team may be unable to reach it"


def widened_text(summary: Mapping[str, Any]) -> str:
    widened = summary.get("widened_by_learner", {})
    return ", ".join(f"{key} = {inline(value)}" for key, value in widened.items())


def caveats(summaries: Iterable[Mapping[str, Any]]) -> list[str]:
    """Sentences, each once, for any number of runs."""
    found = []
    for summary in summaries:
        learner = summary["learner"].rpartition("/")[2]
        if widened := widened_text(summary):
            found.append(f"The defaults of {learner} widened what agents receive: {widened}.")
        if cause := summary.get("unconfined_because"):
            found.append(f"Agents of {learner} were not confined: {cause}.")
    return list(dict.fromkeys(found))
