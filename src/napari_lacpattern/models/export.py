"""The cached ONNX export of a blueprint.

It is made in a process of its own, which keeps torch's gigabyte, and its seconds of holding the
interpreter lock, out of the window.
"""

from __future__ import annotations

import logging
import shutil
import subprocess
import sys
from pathlib import Path

from napari_lacpattern.files import machine_cache
from napari_lacpattern.models.blueprint import Blueprint

GRAPH = "graph.onnx"
WEIGHTS = "weights"  # A file of their own is mapped: it loads at once, and processes share it.
_VERSION = 2  # Raise it when a module in `nets` changes what it computes.

log = logging.getLogger(__name__)


def exported(blueprint: Blueprint) -> Path | None:
    """The export's folder, or None for a module that does not export faithfully."""
    folder = machine_cache() / "onnx" / f"{blueprint.digest}-{_VERSION}"
    if folder.exists() and not all((folder / name).exists() for name in (GRAPH, WEIGHTS)):
        shutil.rmtree(folder, ignore_errors=True)  # Cache cleaners delete single files.
    if not folder.exists():
        # -P keeps the working folder, which may hold anyone's files, off the import path.
        command = [sys.executable, "-P", "-m", f"{__package__}.convert"]
        arguments = [blueprint.model_dump_json(), str(folder)]
        result = subprocess.run(command + arguments, capture_output=True, check=False)
        log.debug("exporting said: %s", result.stderr.decode(errors="replace"))
    return folder if folder.exists() else None
