"""From a blueprint to its fastest faithful ONNX form. `export` runs this as a process."""

from __future__ import annotations

import math
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import onnx
import torch

from napari_lacpattern.files import replacing
from napari_lacpattern.geometry import Bytes
from napari_lacpattern.models import winograd
from napari_lacpattern.models.blueprint import Blueprint
from napari_lacpattern.models.export import GRAPH, WEIGHTS
from napari_lacpattern.models.session import LARGEST_TILE_PX, Session

_TILES_TO_TIME = 16


@torch.no_grad()
def convert(blueprint: Blueprint, folder: Path) -> None:
    """Whether Winograd's method pays depends on the processor, so both forms are timed."""
    module, side = blueprint.build(), blueprint.input_px
    shape = (_TILES_TO_TIME if side <= LARGEST_TILE_PX else 1, side, side, 3)
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    expected = module(torch.from_numpy(pixels)).numpy()
    model = _traced(module, torch.from_numpy(pixels[:1]))
    with replacing(folder) as scratch:
        forms = [_saved(model, scratch.with_name("plain"))]
        if winograd.rewrite(model):
            forms.append(_saved(model, scratch.with_name("winograd")))
        times = {form: _seconds(form, pixels, expected) for form in forms}
        if min(times.values()) == math.inf:
            raise ValueError("ONNX Runtime and torch disagree")
        min(times, key=times.__getitem__).rename(scratch)


def _traced(module: torch.nn.Module, example: torch.Tensor) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as scratch:
        # Only the TorchScript exporter can read published models, and only once they are traced.
        torch.onnx.export(
            torch.jit.trace(module, example, check_trace=False),
            (example,),
            str(path := Path(scratch, GRAPH)),
            dynamo=False,
            input_names=["pixels"],
            dynamic_axes={"pixels": {0: "batch"}},
        )
        return onnx.load(path)


def _saved(model: onnx.ModelProto, folder: Path) -> Path:
    folder.mkdir()
    copy = onnx.ModelProto()
    copy.CopyFrom(model)  # Saving takes the weights out of it.
    onnx.save(copy, folder / GRAPH, save_as_external_data=True, location=WEIGHTS)
    (folder / WEIGHTS).touch()
    return folder


def _seconds(form: Path, pixels: Bytes, expected: np.ndarray) -> float:
    """Infinite if its answer is not torch's."""
    run, step = Session(form / GRAPH, pixels.shape[1]), 1 if expected.dtype == np.int8 else 1e-3
    if not np.isclose(run(pixels), expected, atol=step, equal_nan=True).mean() > 0.99:
        return math.inf
    return min(timeit.repeat(lambda: run(pixels), number=1, repeat=3))


if __name__ == "__main__":
    convert(Blueprint.model_validate_json(sys.argv[1]), Path(sys.argv[2]))
