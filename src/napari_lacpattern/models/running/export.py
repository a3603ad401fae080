"""The cached ONNX export of a blueprint.

It is made in a process of its own, which keeps torch's gigabyte, and its seconds of holding the
interpreter lock, out of the window.
"""

from __future__ import annotations

import logging
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path

from napari_lacpattern.errors import one_line
from napari_lacpattern.files import machine_cache
from napari_lacpattern.models.running.blueprint import Blueprint, digest_of

GRAPH = "graph.onnx"
WEIGHTS = "weights"  # A file of their own is mapped: it loads at once, and processes share it.
_VERSION = 2  # Raise it when a module in `nets` changes what it computes.
_LIBRARIES = ("napari-lacpattern", "torch", "timm", "onnx", "onnxruntime")
_RETRY_AFTER_S = 7 * 24 * 3600  # The cause may have been a full disk, or too little memory.

log = logging.getLogger(__name__)


class NotExportedError(Exception):
    """The module has no faithful ONNX form here. The message says why."""


def exported(blueprint: Blueprint) -> Path:
    """The export's folder. A failure is remembered, as each try costs many seconds."""
    folder = machine_cache() / "onnx" / f"{blueprint.digest}-{_VERSION}"
    if folder.exists() and not all((folder / name).exists() for name in (GRAPH, WEIGHTS)):
        shutil.rmtree(folder, ignore_errors=True)  # Cache cleaners delete single files.
    if folder.exists():
        return folder
    releases = [found.version for name in _LIBRARIES for found in distributions(name=name)]
    note = folder.parent / f"failed-{digest_of(folder.name, *releases)}.txt"
    cause = _remembered(note)
    if cause is None:
        cause = _convert(blueprint, folder)
        if folder.exists():  # Ours, or that of a process that was quicker.
            return folder
        with suppress(OSError):
            note.write_text(cause, encoding="utf-8")
    raise NotExportedError(f"its ONNX export failed ({cause}). To try again, delete {note}")


def _remembered(note: Path) -> str | None:
    with suppress(OSError):
        if time.time() - note.stat().st_mtime < _RETRY_AFTER_S:
            return note.read_text(encoding="utf-8", errors="replace")
    return None


def _convert(blueprint: Blueprint, folder: Path) -> str:
    """Returns the cause of a failure, if there was one."""
    try:  # Where nothing can be kept, not even the failure, the long work is not begun.
        folder.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder.parent).close()
    except OSError as error:
        raise NotExportedError(f"{folder.parent}: cannot write: {one_line(error)}") from error
    # -P keeps the working folder, which may hold anyone's files, off the import path.
    command = [sys.executable, "-P", "-m", f"{__package__}.convert"]
    arguments = [blueprint.model_dump_json(), str(folder)]
    result = subprocess.run(command + arguments, capture_output=True, check=False)
    log.debug("exporting said: %s", result.stderr.decode(errors="replace"))
    said = result.stdout.decode(errors="replace").strip().splitlines()
    return said[-1][:200] if said else f"it ended with status {result.returncode}"
