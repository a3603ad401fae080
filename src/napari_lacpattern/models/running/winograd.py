"""Rewriting an ONNX network's 3 × 3 convolutions so that they take a quarter of the arithmetic.

This is Winograd's method (Lavin and Gray, 2016), which ONNX Runtime lacks. A map is cut into
patches, and patches and kernels are transformed so that one product over the channels gives a whole
patch of outputs. It is all in full precision: the answers change only by rounding.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Matrix = NDArray[np.floating]

_POINTS = {
    4: (0, 1, -1, 2, -0.5),
    5: (0, 1, -1, 2, -0.5, 0.5),
    6: (0, 1, -1, 2, -0.5, 0.5, -2),
    7: (0.25, -0.25, 0.6875, -0.6875, 1.125, -1.125, 2, -2),
}
"""By the span, the outputs along a patch's side. They are chosen to lose few digits."""
_SPANS = (4, 5, 6)
_TALL = 7  # It divides the maps of a 224-pixel tile. Along both sides it would lose too much.
_FEWEST_CHANNELS = 64  # With fewer, moving the data costs more than the arithmetic saved.
_FEW_PATCHES = 4  # In a map. With no more, laying the weights out costs a third of the time.
_PLAIN = {"group": 1, "strides": [1, 1], "dilations": [1, 1], "pads": [1, 1, 1, 1]}
_CHANNELS_LAST = [2, 3, 0, 1]  # To (rows, columns, batch, channels), and back again.


def rewrite(model: onnx.ModelProto) -> bool:
    """Change the model in place. False if none of its convolutions is suitable."""
    graph = model.graph
    inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    shapes = {
        value.name: [side.dim_value for side in value.type.tensor_type.shape.dim]
        for value in (*inferred.input, *inferred.value_info)
    }
    constants = {tensor.name: tensor for tensor in graph.initializer}
    nodes: list[onnx.NodeProto] = []
    rewritten: set[str] = set()
    for node in graph.node:
        given = [shapes.get(name, []) for name in node.input]
        kernels = constants.get(node.input[1]) if _is_plain_convolution(node) else None
        if kernels and _is_worthwhile(given[0], list(kernels.dims)):
            nodes += _as_products(node, numpy_helper.to_array(kernels), given[0][-1], graph)
            rewritten.update(node.output)
        elif rewritten.intersection(node.input) and _is_sum_of_maps(node, given):
            nodes += _sum_with_channels_last(node)
        else:
            nodes.append(node)
    kernel_names = {node.input[1] for node in graph.node if node.op_type == "Conv"} & set(constants)
    for name in kernel_names.difference(*(node.input for node in nodes)):
        graph.initializer.remove(constants[name])
    graph.ClearField("node")
    graph.node.extend(nodes)
    return bool(rewritten)


def _is_worthwhile(maps: list[int], kernels: list[int]) -> bool:
    is_square = len(maps) == 4 and maps[2] == maps[3] >= min(_SPANS)
    return is_square and kernels[2:] == [3, 3] and min(kernels[:2]) >= _FEWEST_CHANNELS


def _is_sum_of_maps(node: onnx.NodeProto, shapes: list[list[int]]) -> bool:
    return node.op_type == "Add" and len(shapes[0]) == len(shapes[1]) == 4


def _sum_with_channels_last(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    """A residual connection, which would otherwise keep the transpositions from cancelling."""
    left, right, total = (f"{node.output[0]}/{name}" for name in ("left", "right", "total"))
    return [
        helper.make_node("Transpose", node.input[:1], [left], perm=_CHANNELS_LAST),
        helper.make_node("Transpose", node.input[1:], [right], perm=_CHANNELS_LAST),
        helper.make_node("Add", [left, right], [total]),
        helper.make_node("Transpose", [total], node.output, perm=_CHANNELS_LAST),
    ]


def _is_plain_convolution(node: onnx.NodeProto) -> bool:
    given = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    return node.op_type == "Conv" and all(given.get(key) == _PLAIN[key] for key in _PLAIN)


def _as_products(
    convolution: onnx.NodeProto, kernels: NDArray[np.float32], side: int, graph: onnx.GraphProto
) -> list[onnx.NodeProto]:
    """ONNX Runtime cancels the transpositions between one such convolution and the next."""
    nodes: list[onnx.NodeProto] = []

    def constant(values: Any) -> str:
        array = np.asarray(values)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        name = f"{convolution.output[0]}/constant{len(nodes)}"
        graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def step(kind: str, *inputs: Any, **attributes: Any) -> str:
        names = [given if isinstance(given, str) else constant(given) for given in inputs]
        output = f"{convolution.output[0]}/step{len(nodes)}"
        nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def transformed(matrices: Sequence[Matrix], patches: str) -> str:
        down, across = matrices
        rows = step("MatMul", down, step("Reshape", patches, [down.shape[1], -1]))
        return step("MatMul", across, step("Reshape", rows, [len(down), across.shape[1], -1]))

    width = min(_SPANS, key=lambda span: (span + 2) * math.ceil(side / span))
    spans = width if side % _TALL else _TALL, width
    counts = [math.ceil(side / span) for span in spans]
    of_patch, of_kernel, of_output = zip(*map(_transforms, spans), strict=True)
    weights = np.kron(*of_kernel) @ kernels.transpose(2, 3, 1, 0).reshape(9, -1)
    points, (outputs, inputs) = len(weights), kernels.shape[:2]
    weights = weights.reshape(points, inputs, outputs)
    into_patches, out_of_patches = _orders(side, spans, counts)

    pixels = step("Transpose", convolution.input[0], perm=_CHANNELS_LAST)
    pixels = step("Pad", step("Reshape", pixels, [side**2, -1]), [0, 0, 1, 0])
    patches = transformed(of_patch, step("Gather", pixels, into_patches))
    patches = step("Reshape", patches, [points, -1, inputs])
    if math.prod(counts) > _FEW_PATCHES:
        patches = step("MatMul", patches, weights)
    else:  # ONNX Runtime lays a lone matrix out once, but a stack of them at every run.
        parts = [f"{patches}/{point}" for point in range(points)]
        nodes.append(helper.make_node("Split", [patches, constant([1] * points)], parts))
        patches = step("Concat", *map(partial(step, "MatMul"), parts, weights), axis=0)
    patches = step("Reshape", transformed(of_output, patches), [math.prod([*spans, *counts]), -1])
    pixels = step("Reshape", step("Gather", patches, out_of_patches), [side, side, -1, outputs])
    for bias in convolution.input[2:]:
        pixels = step("Add", pixels, bias)
    step("Transpose", pixels, perm=_CHANNELS_LAST)
    nodes[-1].output[0] = convolution.output[0]
    return nodes


def _transforms(span: int) -> tuple[Matrix, Matrix, Matrix]:
    """Of a patch, a kernel and the outputs, along one side."""
    of_patch, of_kernel, of_output = (
        # Each evaluates a polynomial of so many terms at the points, and last at infinity.
        np.vstack([np.vander(_POINTS[span], terms, increasing=True), np.eye(terms)[-1]])
        for terms in (span + 2, 3, span)
    )
    return np.linalg.inv(of_patch).T, of_kernel, of_output.T


def _orders(
    side: int, spans: tuple[int, int], counts: list[int]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Indices from pixels in reading order to (row, column, patch), and from there back.

    On the way in, patches overlap by their margin, and the index after the last is the padding.
    """
    (tall, wide), covered = spans, np.multiply(spans, counts)
    pixels = np.arange(side**2).reshape(side, side)
    padded = np.pad(pixels, [(1, end - side + 1) for end in covered], constant_values=side**2)
    patches = np.lib.stride_tricks.sliding_window_view(padded, (tall + 2, wide + 2))[::tall, ::wide]
    places = np.arange(covered.prod()).reshape(*spans, *counts)
    back = places.transpose(2, 0, 3, 1).reshape(covered)[:side, :side]
    return patches.transpose(2, 3, 0, 1).ravel(), back.ravel()
