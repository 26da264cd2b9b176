"""Limits the files that a process can open, even where namespaces are off. See landlock(7)."""

import os
import struct
from pathlib import Path

from agent.confinement.access import DEVICES, Access
from agent.confinement.syscalls import syscall

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1, 2, 4, 8
RIGHTS_BY_VERSION = {1: 13, 2: 14, 3: 15}
"""How many kinds of access to files each version knows. Later kinds are not needed."""
ASK_VERSION = PATH_BENEATH = 1


def apply(access: Access) -> None:
    version = min(syscall("landlock_create_ruleset", 0, 0, ASK_VERSION), max(RIGHTS_BY_VERSION))
    # Python must list a learner's folder to import from it, and that right extends to all below.
    limited = (1 << RIGHTS_BY_VERSION[version]) - 1 & ~READ_DIR
    rules = syscall("landlock_create_ruleset", struct.pack("Q", limited), 8, 0)
    allowed = dict.fromkeys(access.readable, READ_FILE | EXECUTE)
    allowed |= dict.fromkeys(DEVICES, READ_FILE | WRITE_FILE) | {access.scratch: limited}
    for path, rights in allowed.items():
        _allow(rules, path, rights)
    syscall("landlock_restrict_self", rules, 0)
    os.close(rules)


def _allow(rules: int, path: Path, rights: int) -> None:
    descriptor = os.open(path, os.O_PATH)
    syscall("landlock_add_rule", rules, PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
    os.close(descriptor)
