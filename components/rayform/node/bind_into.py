"""`bind_into.py PID PATH`: shows the mount at PATH to a running container, which Docker cannot do.

It runs as root on the machine's own Python, and needs Linux 5.2.
"""

import ctypes
import os
import sys
from pathlib import Path

# The same on x86-64 and Arm. Older C libraries have no functions for these two calls.
_OPEN_TREE, _MOVE_MOUNT = 428, 429
_AT_FDCWD, _OPEN_TREE_CLONE, _MOVE_MOUNT_F_EMPTY_PATH, _MNT_DETACH = -100, 1, 4, 2
_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        sys.exit(os.strerror(ctypes.get_errno()))
    return result


def bind_into(pid: str, path: Path) -> None:
    outside = path.stat()
    tree = _checked(_libc.syscall(_OPEN_TREE, _AT_FDCWD, bytes(path), _OPEN_TREE_CLONE))
    _checked(_libc.setns(os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY), 0))
    if os.path.exists(path) and os.path.samestat(outside, path.stat()):  # noqa: PTH110  (a dead mount raises)
        return
    _libc.umount2(bytes(path), _MNT_DETACH)  # It may have one from before a change.
    path.mkdir(parents=True, exist_ok=True)
    _checked(_libc.syscall(_MOVE_MOUNT, tree, b"", _AT_FDCWD, bytes(path), _MOVE_MOUNT_F_EMPTY_PATH))


if __name__ == "__main__":
    bind_into(sys.argv[1], Path(sys.argv[2]))
