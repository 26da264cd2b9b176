"""Errors that are shown to users as a message, without a traceback."""


class BadInput(Exception):
    """A setting, file or argument cannot be used. The command line exits with 2."""


class RunFailed(Exception):
    """A run started and could not finish. The command line exits with 1."""


class NothingToJoin(RunFailed):
    """The run is over or its server is gone, so starting the agent again would not help."""


class ProtocolError(Exception):
    """The other side sent something that the protocol does not allow."""


class Interrupted(BaseException):
    """The user stopped a run. The command line exits with 130."""
