"""Errors that are shown to users as a message, without a traceback."""


class BadInput(Exception):
    """A setting, file or argument cannot be used."""


class RunFailed(Exception):
    """A run started and could not finish."""


class NothingToJoin(RunFailed):
    """The run is over or its server is gone, so starting the agent again would not help."""


class ProtocolError(Exception):
    """The other side sent something that the protocol does not allow."""


class Interrupted(BaseException):
    """The user stopped a run."""


EXIT_CODES: dict[type[BaseException], int] = {BadInput: 2, Interrupted: 130, RunFailed: 1}
EXPLAINED = BadInput, Interrupted, RunFailed, ProtocolError, OSError, MemoryError
"""Failures whose message says enough."""


def exit_code(error: BaseException) -> int:
    return next((code for kind, code in EXIT_CODES.items() if isinstance(error, kind)), 1)
