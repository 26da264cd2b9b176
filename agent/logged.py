"""The figures that a learner logs during one episode."""

import logging
import math
from collections import defaultdict
from statistics import fmean
from typing import SupportsFloat

from nearsight.limits import MAX_LOGGED_NAMES, MAX_NAME_LENGTH

log = logging.getLogger(__name__)


def check_name(what: str, name: object) -> None:
    if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME_LENGTH):
        raise ValueError(f"{what} of 1 to {MAX_NAME_LENGTH} characters: {name!r}")


class Logged:
    def __init__(self) -> None:
        self._values: defaultdict[str, list[float]] = defaultdict(list)

    def add(self, name: str, value: SupportsFloat) -> None:
        check_name("log() takes a name", name)
        if math.isfinite(number := float(value)):
            self._values[name].append(number)
        else:
            log.warning("%s is %s, which the report leaves out.", name, number)
        if len(self._values) > MAX_LOGGED_NAMES:
            raise ValueError(f"log() takes at most {MAX_LOGGED_NAMES} different names")

    def means(self) -> dict[str, float] | None:
        return {name: fmean(values) for name, values in self._values.items()} or None
