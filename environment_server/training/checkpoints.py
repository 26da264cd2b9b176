"""Checkpoints on disk: one zip file each, holding the journal and every agent's own bytes."""

import contextlib
import itertools
import logging
import os
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from environment_server.training.journal import Journal, Saving, Training
from nearsight.errors import RunFailed
from nearsight.system.files import atomically

log = logging.getLogger(__name__)

JOURNAL = "journal.json"
DAMAGE = (OSError, EOFError, KeyError, ValueError, ValidationError, zipfile.BadZipFile, zlib.error,
          NotImplementedError, RuntimeError)  # fmt: skip


def chunk_name(agent: int, chunk: int) -> str:
    return f"agents/{agent}/{chunk}"


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._last_good = 0

    def _path(self, number: int) -> Path:
        return self._folder / f"{number:06}.zip"

    def _numbers(self) -> list[int]:
        return sorted(int(path.stem) for path in self._folder.glob("[0-9]" * 6 + ".zip"))

    def next_number(self) -> int:
        return max(self._numbers(), default=0) + 1

    @contextlib.contextmanager
    def writing(self, number: int, journal: Journal) -> Iterator[zipfile.ZipFile]:
        """Add chunks to the archive. The journal goes in last, and one rename commits both."""
        try:
            self._folder.mkdir(exist_ok=True)
            with atomically(self._path(number)) as file, zipfile.ZipFile(file, "w") as archive:
                yield archive
                archive.writestr(JOURNAL, journal.model_dump_json())
        except OSError as error:
            raise RunFailed(
                f"Cannot write a checkpoint in {self._folder}: {os.strerror(error.errno or 0)}. "
                "The earlier ones are whole."
            ) from None
        keep = {number, self._last_good, *_labelled(journal)}
        for old in set(self._numbers()) - keep:
            self._path(old).unlink()
        self._last_good = number

    def reading(self, number: int) -> zipfile.ZipFile:
        self.journal(number)
        return zipfile.ZipFile(self._path(number))

    def journal(self, number: int) -> Journal:
        try:
            return self._verified(number)
        except DAMAGE:
            raise self._damaged(number) from None

    def state(self, number: int, agent: int) -> bytes:
        """All that one agent saved."""
        names = (chunk_name(agent, chunk) for chunk in itertools.count())
        try:
            with zipfile.ZipFile(self._path(number)) as archive:
                stored = itertools.takewhile(set(archive.namelist()).__contains__, names)
                return b"".join(map(archive.read, stored))
        except DAMAGE:
            raise self._damaged(number) from None

    def _damaged(self, number: int) -> RunFailed:
        return RunFailed(
            f"{self._path(number)} is damaged or missing. To learn that part again, remove it "
            "and every later checkpoint, and resume."
        )

    def newest(self) -> tuple[int, Journal]:
        """The newest checkpoint that is whole, or 0 for the start of the run."""
        for number in reversed(self._numbers()):
            try:
                journal = self._verified(number)
            except DAMAGE:
                log.warning("Passing over %s, which is damaged.", self._path(number))
            else:
                self._last_good = number
                return number, journal
        return 0, Journal()

    def _verified(self, number: int) -> Journal:
        with zipfile.ZipFile(self._path(number)) as archive:
            if damaged := archive.testzip():
                raise zipfile.BadZipFile(damaged)
            return Journal.model_validate_json(archive.read(JOURNAL))


def _labelled(journal: Journal) -> set[int]:
    records = [journal.untrained, *journal.records]
    saved = {record.checkpoint for record in records if isinstance(record, Saving)}
    trainings = (record for record in records if isinstance(record, Training))
    return saved | {number for each in trainings for _, number in each.snapshots}
