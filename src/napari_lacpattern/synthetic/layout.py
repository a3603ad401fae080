"""Where the tissue, the tumour and each pattern's territories lie.

They are ellipses and convex cells seen through smooth warps, which make each outline irregular.
"""

from __future__ import annotations

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from napari_lacpattern.classes import PATTERNS, Label
from napari_lacpattern.synthetic.fields import Bytes, Floats, Shape, coverage, noise, warped_grid

SKETCH_UM = 8
MIN_SHARE = 0.08
SPLIT_ABOVE_MM2 = 0.8


def draw_truth(rng: Generator, shape: Shape) -> Bytes:
    """The label of each square micrometre."""
    sketch = _sketch(rng, (shape[0] // SKETCH_UM, shape[1] // SKETCH_UM))
    truth = np.zeros(shape, np.uint8)
    # Each pixel goes to the label that covers it most, so borders are smooth and leave no gaps.
    most = coverage(sketch == 0, shape)
    for label in (*PATTERNS, Label.NON_TUMOUR):
        covered = coverage(sketch == label.value, shape)
        np.copyto(truth, label.value, where=covered > most)
        np.maximum(most, covered, out=most)
    return truth


def _sketch(rng: Generator, shape: Shape) -> Bytes:
    side = min(shape)
    waves = [(side / 3, side / 45), (side / 9, side / 110), (side / 25, side / 400)]
    x, y = warped_grid(rng, shape, waves)
    across, down = 2 * x / shape[1] - 1, 2 * y / shape[0] - 1
    outline = (np.abs(across) ** 2.6 + np.abs(down) ** 2.6) ** (1 / 2.6)
    # However the warp fell, glass surrounds the tissue and the caption has room below it.
    frame = np.ones(shape, bool)
    frame[side // 50 : -side // 20, side // 50 : -side // 50] = False
    reach = outline[frame].min()
    sketch = (outline < reach) * np.uint8(Label.NON_TUMOUR)

    # A tumour's borders are more lobed than the pleura.
    for scale, amplitude in [(side / 8, side / 65), (side / 22, side / 240)]:
        x += amplitude * noise(rng, shape, scale)
        y += amplitude * noise(rng, shape, scale)
    across, down = (2 * x / shape[1] - 1) / reach, (2 * y / shape[0] - 1) / reach
    offset_x, offset_y = rng.uniform(-1, 1, 2) * (0.12, 0.05)
    tumour = (np.hypot(across - offset_x, down - offset_y) < 0.8) & (outline < 0.94 * reach)
    labels, shares = _territories(rng, tumour.sum() * SKETCH_UM**2 / 1e6)
    points = np.column_stack([x[tumour], y[tumour]]) / side
    sketch[tumour] = np.array(labels)[_divide(rng, points, np.array(shares))]
    return _without_crumbs(sketch)


def _without_crumbs(sketch: Bytes) -> Bytes:
    """Give to their neighbours the scraps that the warp tore off a territory."""
    crumbs = np.zeros(sketch.shape, bool)
    for label in PATTERNS:
        pieces, _ = ndimage.label(sketch == label.value)
        sizes = np.bincount(pieces.ravel())
        crumbs |= (sizes < sizes[1:].max() / 4)[pieces]
    nearest = ndimage.distance_transform_edt(crumbs, return_distances=False, return_indices=True)
    return np.asarray(sketch[tuple(nearest)])


def _territories(rng: Generator, tumour_mm2: float) -> tuple[list[Label], list[float]]:
    """Each territory's pattern and its share of the tumour."""
    minor = rng.uniform(MIN_SHARE, 0.14, len(PATTERNS) - 1)
    labels: list[Label] = []
    shares: list[float] = []
    for index, share in zip(rng.permutation(len(PATTERNS)), [1 - minor.sum(), *minor], strict=True):
        pieces = int(rng.integers(1, 3)) if share * tumour_mm2 > SPLIT_ABOVE_MM2 else 1
        labels += [PATTERNS[index]] * pieces
        shares += [share / pieces] * pieces
    return labels, shares


def _divide(rng: Generator, points: Floats, shares: Floats) -> Bytes:
    """Give each point to one of several compact cells, whose sizes follow `shares`."""
    sample = points[:: max(1, len(points) // 3000)]
    sites = rng.choice(sample, len(shares), replace=False)
    weights = np.zeros(len(shares))

    def owners(of: Floats) -> Bytes:
        costs = (sites**2).sum(axis=1) - weights - 2 * np.einsum("pd,sd->ps", of, sites)
        return np.asarray(costs.argmin(axis=1), np.uint8)

    for step in range(120):
        owner = owners(sample)
        weights += 0.15 * (shares - np.bincount(owner, minlength=len(shares)) / len(sample))
        if step < 20:  # The sites then stay still, so that the sizes can settle.
            for cell in np.unique(owner):
                sites[cell] = sample[owner == cell].mean(axis=0)
    return owners(points)
