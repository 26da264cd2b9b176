"""Words for a forked process that has failed."""

import re
from collections.abc import Collection
from pathlib import Path

from environment_server.server import AgentsFailed
from nearsight.system.process import describe_exit

DENIAL = re.compile(
    r"Errno|OSError|No such file|No module|not permitted|[Pp]ermission|[Rr]ead-only|[Cc]onnect"
    r"|not found|does not exist|cannot be opened|[Uu]nable to open|CUDA|NVIDIA"
)
"""Libraries wrap the kernel's refusals in errors of their own, so only the text tells."""


def with_hint_of_confinement(error: str) -> str:
    hint = (
        "\nConfinement may be the cause. A learner can read only Python's libraries and its own "
        "modules, write only in the temporary folder, and reach only the server. If you trust "
        "it and it needs more, set cluster.confine = false."
    )
    return error + hint * bool(DENIAL.search(error))


def agent_log(logs: Path, agent: int) -> Path:
    return logs / f"agent-{agent}.log"


def cause_of_exit(code: int, logs: Path, agent: int) -> str:
    file = agent_log(logs, agent)
    text = file.read_text(errors="replace") if file.exists() else ""
    _, _, latest_output = text.rpartition(" started as process ")
    return f"It {describe_exit(code)}.\n{latest_output.partition(chr(10))[2][-8000:]}".strip()


def with_logs(failure: AgentsFailed, logs: Path, confined: bool) -> str:
    files = ", ".join(str(agent_log(logs, agent)) for agent in failure.agents[:3])
    return f"{with_hint_of_confinement(str(failure)) if confined else failure}\nLog: {files}"


def missing_layers(layers: Collection[str]) -> str:
    """Landlock alone leaves files' times and other programs' Unix sockets within reach."""
    return " or ".join(sorted({"namespaces", "seccomp"} - set(layers)))
