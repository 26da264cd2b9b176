"""What the launcher tells one forked process. It goes in a file, which no other process reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

ORDER_FILE, ANSWER_FILE = "order", "answer"


@dataclass(frozen=True)
class Order:
    task: Callable[[], object]
    """What it returns goes in the answer file, as msgpack."""
    log: Path
    confined: bool
    files: Sequence[Path] = ()
    """What a confined task may read or connect to, besides Python and the learner."""
    greeting: str = ""
    """The start of the log's first line, which ends with the process's id."""
