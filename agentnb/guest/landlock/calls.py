"""The system calls by which code could still act as the user, since Landlock does not govern them."""

import os
from errno import ENOSYS, ENOTTY, EOPNOTSUPP, EPERM

from agentnb import seccomp
from agentnb.seccomp import Argument, Rule

# Calls from Linux 6.5 on, such as fchmodat2 and setxattrat. Libraries fall back to the older ones.
_UNREVIEWED = 451
_NAMESPACES = (0x20000, 0x2000000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000)  # CLONE_NEW*
# Copies, flags, locks, a pipe's size and seals. Others send signals, watch a file or hold up its writers.
_FCNTLS = (*range(8), 36, 37, 38, *range(1030, 1035))
# TCGETS, TIOCGWINSZ, FIONREAD, FIONBIO, FIONCLEX and FIOCLEX. Others set a file's flags, or send signals.
_IOCTLS = (0x5401, 0x5413, 0x541B, 0x5421, 0x5450, 0x5451)
_ITSELF = (Argument(0, 0),)

_PROCESSES = (
    # They seem to work, and the job stays one process group, which one signal ends.
    Rule("setsid setpgid", 0),
    Rule("kill", 0, _ITSELF),  # `timeout` signals what it takes for its own group, which is the whole job
    Rule("ptrace process_vm_readv process_vm_writev process_madvise process_mrelease pidfd_getfd", EPERM),
    Rule("kcmp migrate_pages move_pages perf_event_open ioprio_set", EPERM),
    Rule("prlimit64 sched_setaffinity sched_setattr sched_setparam sched_setscheduler", None, _ITSELF),
    Rule("setpriority", None, (Argument(0, os.PRIO_PROCESS), Argument(1, 0))),
    Rule("prlimit64 sched_setaffinity sched_setattr sched_setparam sched_setscheduler setpriority", EPERM),
    *(Rule("clone", EPERM, (Argument(0, flag, flag),)) for flag in _NAMESPACES),
    Rule("clone3", ENOSYS),  # its flags are behind a pointer
    Rule("unshare setns bpf userfaultfd syslog", EPERM),
    Rule("shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl", EPERM),
    Rule("mq_open mq_unlink", EPERM),
)
_FILES = (
    Rule("setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr", EOPNOTSUPP),
    Rule("getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr", EOPNOTSUPP),
    Rule("inotify_add_watch fanotify_init name_to_handle_at quotactl quotactl_fd", EPERM),
    Rule("fallocate", EOPNOTSUPP),  # it fills a disk faster than the supervisor measures
    *(Rule("ioctl", None, (Argument(1, request),)) for request in _IOCTLS),
    Rule("ioctl", ENOTTY),
    *(Rule("fcntl", None, (Argument(1, command),)) for command in _FCNTLS),
    Rule("fcntl", EPERM),
    # Landlock checks no right for access mode 3, and before version 3 none for truncating a file.
    *(
        Rule(call, EPERM, (Argument(flags, value, mask),))
        for call, flags in (("open", 1), ("openat", 2))
        for value, mask in ((3, 3), (os.O_RDONLY | os.O_TRUNC, 3 | os.O_TRUNC))
    ),
    Rule("openat2", ENOSYS),
)
# A filter cannot tell whose file is meant. These seem to work, or `shutil.copy` and `tar` would fail.
_METADATA = (
    # Except for setting a path's time to now: `Path.touch` makes the file only if that fails.
    Rule("utimensat", 0, (Argument(1, 0), Argument(1, 0, high=True))),
    Rule("utimensat", EPERM, (Argument(2, 0), Argument(2, 0, high=True))),
    Rule("chmod fchmod fchmodat chown fchown lchown fchownat utime utimes futimesat utimensat", 0),
)


def for_jobs(version: int) -> bytes:
    return seccomp.program([*_PROCESSES, *_FILES, *[Rule("truncate", EPERM)] * (version < 3)], _UNREVIEWED)


def without_metadata() -> bytes:
    return seccomp.program(_METADATA)


def signalling_only(pid: int) -> bytes:
    calls = "kill tgkill rt_sigqueueinfo rt_tgsigqueueinfo"
    return seccomp.program(
        [Rule(calls, None, (Argument(0, pid),)), Rule(f"{calls} tkill pidfd_send_signal", EPERM)]
    )
