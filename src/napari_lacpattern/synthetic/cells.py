"""Fills a plan with cells and fibres, as the amount of each dye taken up. Lengths in µm.

Nothing here sees the labels, so the patterns can differ only in architecture. Positions and
directions are complex numbers, x + iy.
"""

from __future__ import annotations

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from napari_lacpattern.synthetic.architecture import PLAN_UM, Material
from napari_lacpattern.synthetic.fields import Bytes, Mask, Shape, blur, enlarge, noise

Points = NDArray[np.complex128]

# Haematoxylin and eosin, where 100 is a full dose.
_UPTAKE = {
    Material.AIR: (0, 0),
    Material.STROMA: (7, 52),
    Material.EPITHELIUM: (33, 52),
    Material.BLOOD: (0, 150),
}
_FLOW_STEP = 4
_SUBPIXEL_BITS = 3


def draw_dyes(rng: Generator, plan: Bytes, shape: Shape) -> tuple[Bytes, Bytes]:
    """The haematoxylin and the eosin in each square micrometre."""
    uptake = np.zeros((2, 256), np.uint8)
    uptake[:, list(_UPTAKE)] = np.transpose(list(_UPTAKE.values()))
    haematoxylin, eosin = (enlarge(np.asarray(cv2.LUT(plan, dye)), shape) for dye in uptake)
    stroma, epithelium = plan == Material.STROMA.value, plan == Material.EPITHELIUM.value
    flow = _flow(rng, stroma)
    _add_collagen(rng, eosin, stroma, flow)
    _add_stromal_cells(rng, haematoxylin, stroma, flow)
    _add_tumour_cells(rng, haematoxylin, eosin, epithelium, flow)
    return haematoxylin, eosin


def _add_collagen(rng: Generator, eosin: Bytes, stroma: Mask, flow: Points) -> None:
    fibres = eosin.copy()
    for dose in (80, 30, 66, 14, 96):
        centres = _scatter(rng, stroma, 15)
        half = _along(rng, flow, centres, 0.15) * rng.uniform(5, 18, len(centres))
        ends = _vertices(np.column_stack([centres - half, centres + half]))
        cv2.polylines(fibres, list(ends), False, dose, shift=_SUBPIXEL_BITS)
    np.copyto(eosin, fibres, where=enlarge(stroma * np.uint8(255), eosin.shape) > 200)


def _add_stromal_cells(rng: Generator, haematoxylin: Bytes, stroma: Mask, flow: Points) -> None:
    fibroblasts = _scatter(rng, stroma, 20)
    spindles = _ovals(rng, fibroblasts, _along(rng, flow, fibroblasts, 0.2), 4.5, 1.0)
    _fill(haematoxylin, spindles, rng.integers(90, 170, len(spindles)))
    lymphocytes = _scatter(rng, stroma & (noise(rng, stroma.shape, 45) > 1.1), 13)
    dots = _ovals(rng, lymphocytes, _along(rng, flow, lymphocytes, 1), 2.1, 2.0)
    _fill(haematoxylin, dots, rng.integers(160, 220, len(dots)))


def _add_tumour_cells(
    rng: Generator, haematoxylin: Bytes, eosin: Bytes, epithelium: Mask, flow: Points
) -> None:
    interior = cv2.erode(epithelium.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    centres = _scatter(rng, interior, 12)
    # Lining cells stand upright on the stroma.
    upright = 1j * _along(rng, flow, centres, 0.4)
    cytoplasm = eosin.copy()
    bodies = _ovals(rng, centres, upright, 7.5, 6.5, corners=6)
    _fill(cytoplasm, bodies, rng.integers(32, 64, len(bodies)))
    cv2.polylines(cytoplasm, list(bodies), True, 66, shift=_SUBPIXEL_BITS)
    np.copyto(eosin, cytoplasm, where=enlarge(epithelium * np.uint8(255), eosin.shape) > 200)

    nuclei = _ovals(rng, centres, upright, 3.9, 2.7)
    _fill(haematoxylin, nuclei, rng.integers(60, 155, len(nuclei)))
    cv2.polylines(haematoxylin, list(nuclei), True, 135, shift=_SUBPIXEL_BITS)
    haematoxylin[centres.imag.astype(int), centres.real.astype(int)] = 230  # nucleoli


def _flow(rng: Generator, stroma: Mask) -> Points:
    """The direction of the fibres: around whatever the stroma holds, and wavy far from it."""
    coarse = stroma[::_FLOW_STEP, ::_FLOW_STEP]
    down, across = np.gradient(blur(coarse, 2) + 0.15 * noise(rng, coarse.shape, 25))
    return np.asarray(across + 1j * down)


def _along(rng: Generator, flow: Points, points: Points, spread: float) -> Points:
    rows, columns = (
        axis.astype(int) // (PLAN_UM * _FLOW_STEP) for axis in (points.imag, points.real)
    )
    return np.asarray(np.exp(1j * rng.normal(np.angle(flow[rows, columns]) + np.pi / 2, spread)))


def _scatter(rng: Generator, where: Mask, spacing: float) -> Points:
    """Evenly but not regularly spaced points, within a mask of the plan's size."""
    height, width = (side * PLAN_UM - 2 * spacing for side in where.shape)
    y, x = np.mgrid[spacing : height : spacing * 0.87, spacing:width:spacing]
    x[::2] += spacing / 2
    y, x = (axis + spacing * rng.uniform(-0.3, 0.3, axis.shape) for axis in (y, x))
    inside = where[y.astype(int) // PLAN_UM, x.astype(int) // PLAN_UM]
    return np.asarray(x[inside] + 1j * y[inside])


def _ovals(
    rng: Generator, centres: Points, axes: Points, long: float, short: float, corners: int = 10
) -> NDArray[np.int32]:
    turn = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    outline = long * np.cos(turn) + 1j * short * np.sin(turn)
    sizes = rng.lognormal(0, 0.16, len(centres))
    return _vertices(centres[:, None] + (sizes * axes)[:, None] * outline)


def _vertices(points: Points) -> NDArray[np.int32]:
    return np.asarray(np.stack([points.real, points.imag], -1) * 2**_SUBPIXEL_BITS, np.int32)


def _fill(dye: Bytes, outlines: NDArray[np.int32], doses: NDArray[np.int64]) -> None:
    for outline, dose in zip(outlines, doses.tolist(), strict=True):
        cv2.fillConvexPoly(dye, outline, dose, cv2.LINE_8, _SUBPIXEL_BITS)
