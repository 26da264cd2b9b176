"""Threads that share the server's work on a tick. Their number never changes a result."""

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

SHORTEST_TASK_NANOSECONDS = 100_000
"""Handing a thread less work than this costs more than it gains."""


class Workers:
    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._pool = ThreadPoolExecutor(count, "worker")

    def split(
        self, function: Callable[..., Result], items: int, nanoseconds: float, *arguments: object
    ) -> list[Result]:
        """Call `function(*arguments, start, stop)` on ranges that cover `items`, side by side.

        `nanoseconds` is a rough guess at the cost of one item. Return each range's result.
        """
        own, *others = self._ranges(items, nanoseconds)
        futures = [self._pool.submit(function, *arguments, *each) for each in others]
        return [function(*arguments, *own), *[future.result() for future in futures]]

    def map(
        self, function: Callable[[int], Result], items: int, nanoseconds: float
    ) -> Iterator[Result]:
        """The caller is free to use the first results while the later ones are being made.

        Threads would only fight over the GIL for quick items, so those are not shared.
        """
        ranges = self._ranges(items, nanoseconds * (nanoseconds >= SHORTEST_TASK_NANOSECONDS / 2))
        if len(ranges) == 1:
            return map(function, range(items))
        parts = self._pool.map(lambda each: list(map(function, range(*each))), ranges)
        return itertools.chain.from_iterable(parts)

    def _ranges(self, items: int, nanoseconds: float) -> list[tuple[int, int]]:
        tasks = min(self.count, items, int(items * nanoseconds / SHORTEST_TASK_NANOSECONDS))
        if tasks < 2:
            return [(0, items)]
        return list(itertools.pairwise(items * task // tasks for task in range(tasks + 1)))

    def close(self) -> None:
        self._pool.shutdown()
