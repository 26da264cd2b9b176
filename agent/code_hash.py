"""A hash of the built-in learners' code. It loads quickly, so a host can be checked early."""

import functools
from pathlib import Path

from nearsight.plugin_code import Code


@functools.cache
def hash_of_package(root: Path = Path(__file__).parent) -> str:
    files = sorted(root.rglob("*.py"))
    return Code(root, {path.relative_to(root): path.read_bytes() for path in files}).digest
