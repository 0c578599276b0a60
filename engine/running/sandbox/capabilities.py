"""The last step of building a sandbox, taken from inside it. It imports only the standard library."""

import ctypes
import os
from collections.abc import Iterable

_MS_REMOUNT_READ_ONLY = 1 | 32 | 4096
_CAPABILITY_VERSION = 0x20080522


def make_read_only(mounts: Iterable[str], capabilities: int = 0) -> None:
    """Make mounts read-only, and give up all capabilities but those in the mask.

    Root owns the host's devices, and an owner needs no capability to change their modes.
    """
    libc = ctypes.CDLL(None, use_errno=True)
    for path in mounts:
        kept = os.statvfs(path).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
        if libc.mount(None, os.fsencode(path), None, ctypes.c_ulong(_MS_REMOUNT_READ_ONLY | kept), None):
            raise OSError(ctypes.get_errno(), f"cannot make {path} read-only")
    if libc.capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)(capabilities, capabilities)):
        raise OSError(ctypes.get_errno(), "cannot give up capabilities")
