"""What the launcher tells one forked process. It goes in a file, which no other process reads."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

ORDER_FILE, ANSWER_FILE = "order.json", "answer.msgpack"


class Order(NamedTuple):
    task: str
    """The name of one of the child's TASKS. What that returns goes in the answer file."""
    arguments: Sequence[Any]
    log: Path
    confined: bool
    files: Sequence[Path] = ()
    """What a confined task may read or connect to, besides Python and the learner."""
    greeting: str = ""
    """The start of the log's first line, which ends with the process's id."""
    variables: Mapping[str, str] = {}
    """For a task that is not confined: the environment variables that the fork server lacks."""
