"""Reading text up to a limit, writing files atomically, and locking."""

import contextlib
import fcntl
import gzip
import io
import json
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from nearsight.errors import BadInput

GZIP_MAGIC = b"\x1f\x8b"


def read_text(path: Path, most_bytes: int, may_be_gzipped: bool = False) -> str:
    """A UTF-8 file's text with plain line ends. Call this within `errors_name(path)`."""
    try:
        with path.open("rb") as file:
            gzipped = may_be_gzipped and file.peek(2).startswith(GZIP_MAGIC)
            content = (gzip.GzipFile(fileobj=file) if gzipped else file).read(most_bytes + 1)
        if len(content) > most_bytes:
            raise BadInput(f"the file is larger than the limit of {most_bytes >> 20} MiB")
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise BadInput(f"the file cannot be read: {cause}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"line {line} is not UTF-8 text. Save it as UTF-8.") from None


@contextlib.contextmanager
def errors_name(path: Path) -> Iterator[None]:
    """Put the file's name before any complaint about its contents."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Where to write a file that, even after a power cut, is either whole or as it was before."""
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)  # It could be a link to some other file.
    try:
        yield partial
        _sync(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    _sync(path.parent)


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[IO[bytes]]:
    with replacing(path) as partial, partial.open("xb") as file:
        yield file


def open_to_append(path: Path) -> int:
    """A descriptor for the file with this very name. A symbolic link there is replaced."""
    if path.is_symlink():
        path.unlink()
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o666)


def check_no_linked_folders(folder: Path) -> None:
    """Make sure that what is written in `folder`, which may be a stranger's, stays in it."""
    for parent, names, _ in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if path.is_symlink() and not path.resolve().is_relative_to(folder.resolve()):
                raise BadInput(
                    f"{path} is a link to {path.resolve()}, and Nearsight writes only inside "
                    f"{folder}. Replace the link with a folder."
                )


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_json(path: Path, content: dict[str, Any]) -> None:
    with atomically(path) as file:
        file.write(json.dumps(content, indent=2, ensure_ascii=False).encode() + b"\n")


@contextlib.contextmanager
def locked(lock: Path, refusal: str) -> Iterator[None]:
    with os.fdopen(open_to_append(lock), "ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BadInput(refusal) from None
        yield
