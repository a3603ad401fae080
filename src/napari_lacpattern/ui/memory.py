"""Giving freed memory back to the system."""

import ctypes
import gc
import sys


def release_freed_memory() -> None:
    """A closed slide's objects refer to each other. And glibc keeps what many threads have freed,
    which after a few slides is over a gigabyte."""
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
