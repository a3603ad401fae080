"""The cached ONNX export of a blueprint.

It is made in a process of its own, which keeps torch's gigabyte, and its seconds of holding the
interpreter lock, out of the window.
"""

from __future__ import annotations

import logging
import subprocess
import sys
from pathlib import Path

from napari_lacpattern.files import machine_cache, replacing
from napari_lacpattern.models.blueprint import Blueprint

_VERSION = 1  # Raise it when a module in `nets` changes what it computes.

log = logging.getLogger(__name__)


def exported(blueprint: Blueprint) -> Path | None:
    """The ONNX file, or None for a module that does not export faithfully."""
    path = machine_cache() / "onnx" / f"{blueprint.digest}-{_VERSION}.onnx"
    return _made(path, __name__, blueprint.model_dump_json(), path)


def quantised(blueprint: Blueprint) -> Path | None:
    """The same in int8, or None."""
    if (source := exported(blueprint)) is None:
        return None
    path = source.with_suffix(".int8.onnx")
    return _made(path, f"{__package__}.quantise", source, path, blueprint.input_px)


def _made(path: Path, module: str, *arguments: object) -> Path | None:
    if not path.exists():
        # -P keeps the working folder, which may hold anyone's files, off the import path.
        command = [sys.executable, "-P", "-m", module, *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, check=False)
        if result.returncode:
            log.debug("%s failed: %s", module, result.stderr.decode(errors="replace"))
            return None
    return path


def _export(blueprint: Blueprint, path: Path) -> None:
    import numpy as np
    import onnxruntime
    import torch

    module = blueprint.build()
    shape = (1, blueprint.input_px, blueprint.input_px, 3)
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    example = torch.from_numpy(pixels)
    with replacing(path) as scratch, torch.no_grad():
        # Only the TorchScript exporter can read published models, and only once they are traced.
        torch.onnx.export(
            torch.jit.trace(module, example, check_trace=False),
            (example,),
            scratch,
            dynamo=False,
            input_names=["pixels"],
            dynamic_axes={"pixels": {0: "batch"}},
        )
        expected = module(example).numpy()
        (actual,) = onnxruntime.InferenceSession(scratch).run(None, {"pixels": pixels})
        step = 1 if expected.dtype == np.int8 else 1e-3
        if not np.isclose(actual, expected, atol=step, equal_nan=True).mean() > 0.99:
            raise ValueError("ONNX Runtime and torch disagree")


if __name__ == "__main__":
    _export(Blueprint.model_validate_json(sys.argv[1]), Path(sys.argv[2]))
