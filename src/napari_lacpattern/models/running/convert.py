"""From a blueprint to its fastest faithful ONNX form. `export` runs this as a process."""

from __future__ import annotations

import contextlib
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import torch

from napari_lacpattern.errors import one_line
from napari_lacpattern.files import replacing, scratch_folder
from napari_lacpattern.models.running import winograd
from napari_lacpattern.models.running.blueprint import Blueprint
from napari_lacpattern.models.running.export import GRAPH, WEIGHTS
from napari_lacpattern.models.running.session import OnnxSession, batch_size


@torch.no_grad()
def convert(blueprint: Blueprint, folder: Path) -> None:
    """Whether Winograd's method pays depends on the processor, so both forms are timed."""
    module, side = blueprint.build(), blueprint.input_px
    count = 2 * batch_size(blueprint) if blueprint.takes_tiles else 1
    pixels = np.random.default_rng(0).integers(256, size=(count, side, side, 3), dtype=np.uint8)
    expected = module(torch.from_numpy(pixels)).numpy()
    model = _traced(module, torch.from_numpy(pixels[:1]))

    def check(form: Path) -> Callable[[], object]:
        session = OnnxSession(form, blueprint)
        tolerance = 1 if expected.dtype == np.int8 else 1e-3
        if not np.isclose(session(pixels), expected, atol=tolerance, equal_nan=True).mean() > 0.99:
            raise ValueError("ONNX Runtime and torch disagree")
        return lambda: session(pixels)

    def fastest(plain: Path) -> Path:
        runs = {plain: check(plain)}
        with contextlib.suppress(Exception):  # ONNX can infer a wrong shape, and disks fill up.
            if winograd.rewrite(model):
                form = _saved(model, plain.with_name("winograd"))
                runs[form] = check(form)
                # In turns, as other programs come and go.
                return min((timeit.timeit(runs[each], number=1), each) for each in [*runs] * 2)[1]
        return plain

    with replacing(folder) as scratch:
        fastest(_saved(model, scratch.with_name("plain"))).rename(scratch)


def _traced(module: torch.nn.Module, example: torch.Tensor) -> onnx.ModelProto:
    with scratch_folder(Path(tempfile.gettempdir())) as scratch:
        # Only the TorchScript exporter can read published models, and only once they are traced.
        # It is deprecated, which is why torch has an upper bound in pyproject.toml.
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


if __name__ == "__main__":
    try:
        convert(Blueprint.model_validate_json(sys.argv[1]), Path(sys.argv[2]))
    except Exception as error:
        print(f"\n{one_line(error)}")  # `export` takes the last line for the cause.
        raise
