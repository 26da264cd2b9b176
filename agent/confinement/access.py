"""What a confined process may read and write. Nothing else exists for it."""

import importlib.util
import os
import site
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from nearsight.plugin_code import code_of

OWN_PACKAGES = "agent", "environment_server", "launcher", "nearsight"
# Not the whole of /usr or of a virtual environment, since people keep projects in both.
PARTS_OF_A_PREFIX = "bin", "include", "lib", "lib64", "libexec", "pyvenv.cfg", "share/zoneinfo"
SYSTEM = (
    "/etc/alternatives",
    "/etc/group",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/passwd",
    "/nix/store",
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/sys/devices/system/cpu",
)
DEVICES = tuple(Path("/dev", name) for name in ("null", "random", "urandom", "zero"))


@dataclass(frozen=True)
class Access:
    readable: Sequence[Path]
    folder: Path
    """Private to this process. It can write only in `scratch`."""

    @property
    def scratch(self) -> Path:
        return self.folder / "scratch"


def readable_for(learner: str) -> list[Path]:
    """Python, its libraries, and the learner's files, with no path that lies within another."""
    paths = {path for path in (*_libraries(), *_learner_files(learner)) if os.path.exists(path)}  # noqa: PTH110
    return sorted(path for path in paths if paths.isdisjoint(path.parents))


def _libraries() -> Iterator[Path]:
    for prefix in ("/", "/usr", "/usr/local", sys.prefix, sys.base_prefix):
        yield from (Path(prefix, part) for part in PARTS_OF_A_PREFIX)
    yield from map(Path, (*SYSTEM, *site.getsitepackages(), site.getusersitepackages()))
    yield from (Path(each) for each in sys.path if each.endswith("-packages"))
    shared_libraries = map(Path, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    yield from (each for each in shared_libraries if each.is_absolute() and "lib" in each.name)
    yield from (Path(__file__).parents[2] / name for name in OWN_PACKAGES)


def _learner_files(learner: str) -> Iterator[Path]:
    """Its own modules one by one, and the packages that it imports from editable installs."""
    if code := code_of(learner):
        yield from (code.root / path for path in code.files)
        for name in {each.partition(".")[0] for each in code.imported} - {"__main__"}:
            spec = importlib.util.find_spec(name)
            if spec and spec.has_location and spec.origin:
                path = Path(spec.origin).parent if spec.parent else Path(spec.origin)
                yield from [path] * (path.parent != code.root)
