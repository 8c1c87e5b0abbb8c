"""Keeping freed memory at hand, since XLA's matrix products ask for the same again at each step."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3
_MEGABYTES = {_M_TRIM_THRESHOLD: 256, _M_TOP_PAD: 64, _M_MMAP_THRESHOLD: 32}


def keep_freed_memory() -> None:
    """Stop glibc from returning such blocks to the system, which clears every page anew."""
    if platform.system() == "Linux" and platform.libc_ver()[0] == "glibc":
        for setting, megabytes in _MEGABYTES.items():
            ctypes.CDLL(None).mallopt(setting, megabytes << 20)
