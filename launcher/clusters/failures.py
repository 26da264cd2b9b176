"""Words for a forked process that has failed."""

import re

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
