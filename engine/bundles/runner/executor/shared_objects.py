"""Remove the System V objects that a case leaves in a sandbox that lasts through many cases."""

import ctypes
import os

libc = ctypes.CDLL(None, use_errno=True)

_IPC_RMID = 0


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
