"""What bubblewrap cannot do for a sandbox that lasts through many cases."""

import ctypes
import os
from collections.abc import Iterable

libc = ctypes.CDLL(None, use_errno=True)

_MS_REMOUNT_READ_ONLY = 1 | 32 | 4096
_CAPABILITY_VERSION = 0x20080522
_IPC_RMID = 0


def make_read_only(mounts: Iterable[str], capabilities: int = 0) -> None:
    """Make mounts read-only, and give up all capabilities but those in the mask.

    Root owns the host's devices, and an owner needs no capability to change their modes.
    """
    for path in mounts:
        kept = os.statvfs(path).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
        if libc.mount(None, os.fsencode(path), None, ctypes.c_ulong(_MS_REMOUNT_READ_ONLY | kept), None):
            raise OSError(ctypes.get_errno(), f"cannot make {path} read-only")
    if libc.capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)(capabilities, capabilities)):
        raise OSError(ctypes.get_errno(), "cannot give up capabilities")


class SharedObjects:
    """System V memory, semaphores and queues, which outlive the processes that make them."""

    def __init__(self) -> None:
        kinds = [kind for kind in ("shm", "sem", "msg") if os.path.exists(f"/proc/sysvipc/{kind}")]
        self._tables = {kind: os.open(f"/proc/sysvipc/{kind}", os.O_RDONLY) for kind in kinds}

    def remove(self) -> None:
        for kind, table in self._tables.items():
            while rows := os.pread(table, 4096, 0).split(b"\n")[1:-1]:
                rest = (0, _IPC_RMID) if kind == "sem" else (_IPC_RMID, None)
                if all([getattr(libc, f"{kind}ctl")(int(row.split()[1]), *rest) for row in rows]):  # noqa: C419
                    break
