"""Choosing between a GPU and the CPU."""

from __future__ import annotations

import ctypes
import functools
import os
import platform
import re
import sys

from napari_lacpattern.errors import UserError


@functools.cache
def choose_device(wanted: str = "auto") -> str:
    """`cpu`, `mps`, `cuda` or `cuda:N`. `auto` takes a GPU if there is one."""
    wanted = wanted.strip().lower()
    if wanted == "cpu" or (wanted == "auto" and not _may_have_gpu()):
        return "cpu"
    if not re.fullmatch(r"auto|mps|cuda(:\d+)?", wanted):
        raise UserError(f"device {wanted!r}: use auto, cpu, cuda, cuda:N or mps")
    import torch

    present = ["cuda"] if torch.cuda.is_available() else []
    present += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    if wanted == "auto":
        return present[0]
    if wanted not in present:
        raise UserError(f"device {wanted}: not available; this machine has {', '.join(present)}")
    return wanted


def cpu_count() -> int:
    """The cores that this process may use, which on a cluster are not all of the machine's."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _may_have_gpu() -> bool:
    """Look for a driver first: asking torch costs seconds of import."""
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
