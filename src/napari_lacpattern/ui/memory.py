"""Giving freed memory back to the system."""

import ctypes
import gc
import sys
import threading


def release_freed_memory() -> None:
    """After a slide has closed. For the UI thread, as the garbage may hold objects of Qt's."""
    gc.collect()
    # glibc keeps what many threads have freed, which after a few slides is over a gigabyte.
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        threading.Thread(target=trim, args=[0], daemon=True).start()
