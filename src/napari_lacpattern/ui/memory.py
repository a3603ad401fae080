"""Giving freed memory back to the system."""

import ctypes
import sys


def release_freed_memory() -> None:
    """glibc keeps what many threads have freed, which after a few slides is over a gigabyte."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
