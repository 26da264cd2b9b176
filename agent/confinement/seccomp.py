"""Refuses the system calls that reach other processes or the network. See seccomp(2)."""

import ctypes
import errno
import fcntl
import os
import socket
import struct
from collections.abc import Iterator, Sequence

from agent.confinement.access import Access
from agent.confinement.syscalls import machine, number, syscall

NEVER = """add_key bpf fanotify_init get_robust_list getpriority inotify_add_watch io_uring_setup
    ioprio_get ioprio_set kcmp keyctl migrate_pages move_pages perf_event_open pidfd_open
    process_vm_readv process_vm_writev ptrace request_key setpgid setpriority setsid syslog
    tkill""".split()  # noqa: SIM905
ONLY_ON_ITSELF = """getpgid getsid kill prlimit64 rt_sigqueueinfo rt_tgsigqueueinfo
    tgkill""".split()  # noqa: SIM905
SCHEDULING = """sched_getattr sched_getparam sched_getscheduler sched_rr_get_interval
    sched_setaffinity sched_setattr sched_setparam sched_setscheduler""".split()  # noqa: SIM905
LOCKS = 5, 6, 7, 36, 37, 38  # F_GETLK, F_SETLK and F_SETLKW, and their F_OFD_ forms
F_SETOWN_EX, F_SETLEASE, F_NOTIFY, FIOSETOWN, SIOCSPGRP = 15, 1024, 1026, 0x8901, 0x8902

ARCHITECTURES = 0xC000003E, 0xC00000B7  # by machine
FIRST_X32_CALL = 0x40000000
CALL, ARCHITECTURE, FIRST_ARGUMENT, SECOND_ARGUMENT = 0, 4, 16, 24  # in struct seccomp_data
LOAD, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x15, 0x35, 0x06
ALLOW, PRETEND = 0x7FFF0000, 0x50000
REFUSE, UNKNOWN = PRETEND | errno.EPERM, PRETEND | errno.ENOSYS
SET_MODE_FILTER, KEEP_SPECULATION = 1, 4  # Older kernels otherwise slow the process down.

Instruction = tuple[int, int, int, int]
"""An operation, how many instructions to skip if it holds and if it does not, and an operand."""


def apply(access: Access) -> None:
    instructions = list(_program())
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *i) for i in instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    syscall("seccomp", SET_MODE_FILTER, KEEP_SPECULATION, program)


def _program() -> Iterator[Instruction]:
    yield from [(LOAD, 0, 0, ARCHITECTURE), (IF_EQUAL, 1, 0, ARCHITECTURES[machine()])]
    yield from [_verdict(UNKNOWN), (LOAD, 0, 0, CALL)]
    yield from [(IF_AT_LEAST, 0, 1, FIRST_X32_CALL), _verdict(UNKNOWN)]
    for name, body in _rules().items():
        yield from [(IF_EQUAL, 0, len(body), number(name)), *body]
    yield _verdict(ALLOW)


def _rules() -> dict[str, Sequence[Instruction]]:
    itself = {0: ALLOW, os.getpid(): ALLOW}
    signalling = dict.fromkeys((fcntl.F_SETOWN, F_SETOWN_EX, F_SETLEASE, F_NOTIFY), REFUSE)
    return {
        **{name: [_verdict(REFUSE)] for name in NEVER},
        **{name: _by(FIRST_ARGUMENT, itself, REFUSE) for name in ONLY_ON_ITSELF},
        # A filter cannot tell our threads from other processes, and ZeroMQ aborts on a refusal.
        **{name: _by(FIRST_ARGUMENT, itself, PRETEND) for name in SCHEDULING},
        # glibc asks this about its own threads, and tolerates only this failure.
        "sched_getaffinity": _by(FIRST_ARGUMENT, itself, UNKNOWN),
        "socket": _by(FIRST_ARGUMENT, {socket.AF_UNIX: ALLOW}, REFUSE),
        # Agents read the same libraries, so a lock on one of those files could carry a bit.
        "flock": [_verdict(PRETEND)],
        "fcntl": _by(SECOND_ARGUMENT, dict.fromkeys(LOCKS, PRETEND) | signalling, ALLOW),
        "ioctl": _by(SECOND_ARGUMENT, {FIOSETOWN: REFUSE, SIOCSPGRP: REFUSE}, ALLOW),
    }


def _by(argument: int, verdicts: dict[int, int], otherwise: int) -> list[Instruction]:
    body = [(LOAD, 0, 0, argument)]
    for value, verdict in verdicts.items():
        body += [(IF_EQUAL, 0, 1, value), _verdict(verdict)]
    return [*body, _verdict(otherwise)]


def _verdict(verdict: int) -> Instruction:
    return RETURN, 0, 0, verdict
