"""Both checkers report what they find as an AssertionError."""

import contextlib
from collections.abc import Iterator

from nearsight.errors import BadInput, RunFailed


def require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise AssertionError(otherwise)


@contextlib.contextmanager
def as_assertions() -> Iterator[None]:
    try:
        yield
    except (BadInput, RunFailed) as error:
        raise AssertionError(str(error)) from None
