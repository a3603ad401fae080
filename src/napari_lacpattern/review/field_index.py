"""A slide cut into small square fields, each with its mean features, for searching."""

from __future__ import annotations

import contextlib

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Floats
from napari_lacpattern.inference.analysis import FeatureSource, in_parallel
from napari_lacpattern.inference.cache import key_of_mask
from napari_lacpattern.models.kinds.encoder import CONTEXT, Encoder, unpack
from napari_lacpattern.progress import Progress
from napari_lacpattern.review.review import Review

FIELD_UM = 200
_LEAST_TISSUE = 0.5


def field_index(review: Review, encoder: Encoder, progress: Progress) -> Floats:
    """A row for each field that is mostly tissue: the sides of its box, then its mean features."""
    key = f"{encoder.key}-{key_of_mask(review.tissue)}"
    store = review.cache.store("fields", key, compress=False)
    if (stored := store.get()) is not None:
        return stored
    if len(index := _indexed(review, encoder, progress)):
        with contextlib.suppress(UserError):  # A full disk must not bar the way to a search.
            store.put(index)
    return index


def _indexed(review: Review, encoder: Encoder, progress: Progress) -> Floats:
    features, grid = FeatureSource(review.slide, encoder, review.cache), review.grid
    side, cell_um = encoder.settings.block_cells, encoder.settings.cell_px * encoder.settings.mpp
    parts = min(side, max(1, round(side * cell_um / FIELD_UM)))
    starts = np.linspace(0, side, parts + 1).round().astype(int)

    def borders(blocks: int) -> NDArray[np.intp]:
        """Between the fields along one axis, in cells of the map."""
        cells = np.append(np.add.outer(np.arange(blocks) * side, starts[:-1]), blocks * side)
        return np.asarray((cells * cell_um / grid.cell_um).round(), np.intp)

    ys, xs = map(borders, review.slide.extent.cells(side * cell_um).shape)
    least = _LEAST_TISSUE * np.outer(np.diff(ys), np.diff(xs))
    ys, xs = ys.clip(max=grid.shape[0]), xs.clip(max=grid.shape[1])
    summed = cv2.integral(review.tissue.view(np.uint8))[np.ix_(ys, xs)]
    is_tissue = np.diff(np.diff(summed, axis=0)) > least
    by_block = is_tissue.reshape(len(is_tissue) // parts, parts, -1, parts).swapaxes(1, 2)

    cells = np.arange(-CONTEXT, side + CONTEXT)
    inside = (starts[:-1, None] <= cells) & (cells < starts[1:, None])
    mean = (inside / inside.sum(axis=1, keepdims=True)).astype(np.float32)

    def pooled(block: list[int]) -> Floats:
        values, scale = unpack(features[block[0], block[1]])
        by_row = mean @ values.reshape(len(cells), -1).astype(np.float32)
        by_field = mean @ by_row.reshape(parts, len(cells), -1) * scale
        row, column = (np.argwhere(by_block[*block]) + np.multiply(block, parts)).T
        box = ys[row], xs[column], ys[row + 1], xs[column + 1]
        return np.column_stack([*box, by_field[by_block[*block]]]).astype(np.float32)

    blocks = np.argwhere(by_block.any(axis=(2, 3))).tolist()
    return np.concatenate(in_parallel(pooled, blocks, "Indexing", progress) or [np.zeros(0, "f")])
