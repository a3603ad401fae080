"""Choosing between a GPU and the CPU."""

from __future__ import annotations

import ctypes
import functools
import os
import platform
import re
import sys
import threading
from contextlib import AbstractContextManager, nullcontext

from napari_lacpattern.errors import UserError
from napari_lacpattern.models.running.notices import say

# Calls to Metal from two threads at once can abort the process, whichever networks they are for.
_TURNS = {"mps": threading.RLock()}
_NICENESS = 10  # A tenth of a core that others want. With less it would hold up the interpreter.


@functools.cache
def choose_device(wanted: str = "auto") -> str:
    """`cpu`, `mps`, `cuda` or `cuda:N`. `auto` takes a GPU if there is one."""
    wanted = wanted.strip().lower()
    if wanted == "cpu" or (wanted == "auto" and not _may_have_gpu()):
        return "cpu"
    if not re.fullmatch(r"auto|mps|cuda(:\d+)?", wanted):
        raise UserError(f"device {wanted!r}: use auto, cpu, cuda, cuda:N or mps")
    import torch

    present = []
    if torch.cuda.is_available():
        present += ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    elif wanted == "auto" and torch.cuda.device_count():
        say("torch cannot use this machine's GPU, as happens with an old driver; using the CPU.")
    present += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    if wanted == "auto":
        return present[0]
    if wanted not in present:
        raise UserError(f"device {wanted}: not available; this machine has {', '.join(present)}")
    return wanted


def takes_turns(device: str) -> bool:
    return device in _TURNS


def turn_on(device: str) -> AbstractContextManager[object]:
    """Hold this around everything that touches the device's tensors."""
    return _TURNS.get(device) or nullcontext()


def is_out_of_memory(error: Exception) -> bool:
    return "out of memory" in str(error)  # MPS has no error class of its own for it.


def cpu_count() -> int:
    """The cores that this process may use, which on a cluster are not all of the machine's."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def give_way() -> None:
    """Have this thread, and those that it starts, leave the cores to the window when it wants them.

    Windows and macOS favour a window's thread by themselves, and only on Linux does this leave
    the rest of the process as it is.
    """
    if sys.platform == "linux":
        os.nice(max(0, os.getpriority(os.PRIO_PROCESS, os.getpid()) + _NICENESS - os.nice(0)))


def _may_have_gpu() -> bool:
    """Look for a driver first: asking torch costs seconds of import."""
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
