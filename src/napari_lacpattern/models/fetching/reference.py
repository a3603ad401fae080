"""Checking a copy of the Stony Brook model that no pinned revision vouches for.

Asking it for its reference value runs it, so its code is first read for anything but arithmetic.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np

from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.models.card import CARD
from napari_lacpattern.models.kinds import wsinfer
from napari_lacpattern.models.kinds.torchscript import code_of
from napari_lacpattern.models.nets.published import load_torchscript
from napari_lacpattern.models.running.runners import TorchRunner

COLOUR = (160, 32, 240)
ANSWER = (0.012793, 0.979295, 0.005089, 0.000384, 0.000656, 0.001783)
"""The published model's probabilities for a patch of that colour."""

_TOLERANCE = 1e-4
_OUTSIDE_FORWARD = (b"__setstate__", b"_hooks__", b"torch.classes")
_NOT_ARITHMETIC = {"save", "from_file", "CallMethod", "CallFunction", "PythonOp"}


def require_reference_value(folder: Path) -> None:
    if (folder / CARD).exists():  # It would be loaded in place of what is checked here.
        raise UserError("it is another kind of model")
    try:
        _require_only_arithmetic(folder / wsinfer.WEIGHTS)
        blueprint = wsinfer.load(folder, 1, "cpu").runner.blueprint
        patch = np.full((1, blueprint.input_px, blueprint.input_px, 3), COLOUR, np.uint8)
        answer = TorchRunner(blueprint, "cpu")(patch)[0].numpy()
    except (ValueError, RuntimeError) as error:
        raise UserError(one_line(error)) from error
    if answer.shape != (len(ANSWER),) or not np.allclose(answer, ANSWER, rtol=0, atol=_TOLERANCE):
        raise UserError("it does not give the reference value")


def _require_only_arithmetic(weights: Path) -> None:
    code = code_of(weights)
    if any(word in code for word in _OUTSIDE_FORWARD):
        raise ValueError("it has code that runs outside its network")
    nodes = list(load_torchscript(weights).inlined_graph.nodes())
    while nodes:
        node = nodes.pop()
        family, name = node.kind().split("::")
        if (
            family not in ("aten", "prim")
            or name in _NOT_ARITHMETIC
            or node.hasAttribute("Subgraph")
        ):
            raise ValueError(f"it calls {node.kind()}, which a classifier has no need of")
        nodes += [inner for block in node.blocks() for inner in block.nodes()]
