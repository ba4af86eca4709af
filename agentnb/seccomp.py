"""Compile rules about system calls to a seccomp filter. The kernel gives one to bubblewrap, and the guest
applies others to itself.
"""

import errno
import platform
import struct
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

MACHINES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}  # and their AUDIT_ARCH
# Each call's number on those two. ARM64 lacks some of the oldest calls.
_NUMBERS = {
    "add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219), "socket": (41, 198),
    "socketpair": (53, 199), "bind": (49, 200), "connect": (42, 203), "io_uring_setup": (425, 425),
    "io_uring_enter": (426, 426), "io_uring_register": (427, 427), "kill": (62, 129), "tkill": (200, 130),
    "tgkill": (234, 131), "rt_sigqueueinfo": (129, 138), "rt_tgsigqueueinfo": (297, 240),
    "pidfd_send_signal": (424, 424), "ptrace": (101, 117), "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271), "process_madvise": (440, 440), "process_mrelease": (448, 448),
    "pidfd_getfd": (438, 438), "kcmp": (312, 272), "migrate_pages": (256, 238), "move_pages": (279, 239),
    "perf_event_open": (298, 241), "prlimit64": (302, 261), "setpriority": (141, 140),
    "ioprio_set": (251, 30), "sched_setaffinity": (203, 122), "sched_setattr": (314, 274),
    "sched_setparam": (142, 118), "sched_setscheduler": (144, 119), "setsid": (112, 157),
    "setpgid": (109, 154), "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7), "getxattr": (191, 8),
    "lgetxattr": (192, 9), "fgetxattr": (193, 10), "listxattr": (194, 11), "llistxattr": (195, 12),
    "flistxattr": (196, 13), "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "open": (2, None), "openat": (257, 56), "openat2": (437, 437), "truncate": (76, 45),
    "fallocate": (285, 47), "ioctl": (16, 29), "fcntl": (72, 25), "inotify_add_watch": (254, 27),
    "fanotify_init": (300, 262), "name_to_handle_at": (303, 264), "quotactl": (179, 60),
    "quotactl_fd": (443, 443), "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195),
    "semget": (64, 190), "semop": (65, 193), "semtimedop": (220, 192), "semctl": (66, 191),
    "msgget": (68, 186), "msgsnd": (69, 189), "msgrcv": (70, 188), "msgctl": (71, 187),
    "mq_open": (240, 180), "mq_unlink": (241, 181), "clone": (56, 220), "clone3": (435, 435),
    "unshare": (272, 97), "setns": (308, 268), "bpf": (321, 280), "userfaultfd": (323, 282),
    "syslog": (103, 116), "seccomp": (317, 277),
}  # fmt: skip
_POWER, _POWER_KEY_RINGS = 0xC0000015, {"add_key": 269, "request_key": 270, "keyctl": 271}
_X32 = 0x40000000  # from here on, the same calls again under other numbers

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16  # offsets in seccomp_data
_ALLOW, _ERRNO = 0x7FFF0000, 0x00050000
_Instruction = tuple[
    int, int, int, int
]  # the operation, how many to skip if true, and if false, then the operand


@dataclass(frozen=True)
class Argument:
    """A condition: 32 bits of the argument at this position, under the mask, have this value."""

    position: int
    value: int
    mask: int = 0xFFFFFFFF
    high: bool = False  # Linux reads only the low half of an `int`


@dataclass(frozen=True)
class Rule:
    """The first rule that matches a call decides. A call that none matches is allowed."""

    calls: str  # separated by spaces
    error: int | None  # None allows the call. With 0 it does nothing, and reports success
    when: tuple[Argument, ...] = ()


KEY_RINGS = Rule("add_key request_key keyctl", errno.EPERM)  # no namespace hides the credentials in them


def without_key_rings() -> bytes | None:
    """Return None on a machine whose call numbers are not known."""
    if platform.machine() == "ppc64le":
        return _assemble([KEY_RINGS], _POWER, _POWER_KEY_RINGS, _X32)
    return program([KEY_RINGS]) if platform.machine() in MACHINES else None


def program(rules: Iterable[Rule], unknown_from: int = _X32) -> bytes:
    """Return classic BPF for one of `MACHINES`. Calls from the number `unknown_from` on do not exist."""
    column = list(MACHINES).index(platform.machine())
    numbers = {name: row[column] for name, row in _NUMBERS.items()}
    return _assemble(rules, MACHINES[platform.machine()], numbers, unknown_from)


def number(call: str) -> int | None:
    return _NUMBERS[call][list(MACHINES).index(platform.machine())]


def _assemble(
    rules: Iterable[Rule], architecture: int, numbers: Mapping[str, int | None], unknown_from: int
) -> bytes:
    unknown = (_RETURN, 0, 0, _ERRNO | errno.ENOSYS)
    steps = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, architecture), unknown]
    steps += [(_LOAD, 0, 0, _NUMBER), (_IF_AT_LEAST, 0, 1, unknown_from), unknown]
    bodies: dict[int, list[_Instruction]] = {}
    for rule in rules:
        for name in rule.calls.split():
            if (call := numbers[name]) is not None:
                bodies.setdefault(call, []).extend(_instructions(rule))
    for call, body in bodies.items():
        steps += [(_IF_EQUAL, 0, len(body) + 1, call), *body, (_RETURN, 0, 0, _ALLOW)]
    return b"".join(struct.pack("HBBI", *step) for step in (*steps, (_RETURN, 0, 0, _ALLOW)))


def _instructions(rule: Rule) -> list[_Instruction]:
    steps = [(_RETURN, 0, 0, _ALLOW if rule.error is None else _ERRNO | rule.error)]
    for argument in rule.when:
        load = (_LOAD, 0, 0, _ARGUMENTS + 8 * argument.position + 4 * argument.high)
        steps = [load, (_AND, 0, 0, argument.mask), (_IF_EQUAL, 0, len(steps), argument.value), *steps]
    return steps
