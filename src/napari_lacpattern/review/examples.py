"""Sampling a slide's cells, with their features, for a head to learn from."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from napari_lacpattern.geometry import Bytes, Floats, Grid, Mask
from napari_lacpattern.inference.analysis import FeatureSource, in_parallel
from napari_lacpattern.inference.cache import Block
from napari_lacpattern.models.kinds.encoder import EncoderSettings, describe
from napari_lacpattern.progress import Progress
from napari_lacpattern.review.totals import classes_in


@dataclass(frozen=True, eq=False)
class Examples:
    labels: Bytes
    cells: NDArray[np.intp]
    """(examples, row or column) on the map's grid."""
    blocks: NDArray[np.intp]
    seen: Floats

    def __len__(self) -> int:
        return len(self.labels)

    def areas(self, class_mm2: NDArray[np.floating]) -> NDArray[np.float64]:
        """The mm² that each stands for, if they were sampled from these areas, by class id."""
        return np.asarray(class_mm2[self.labels] / np.bincount(self.labels)[self.labels])

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        columns = zip(*((p.labels, p.cells, p.blocks, p.seen) for p in parts), strict=True)
        return cls(*map(np.concatenate, columns))


def sample(
    source: FeatureSource,
    grid: Grid,
    labels: Bytes,
    *,
    cells_a_class: int,
    blocks_a_class: int,
    progress: Progress,
    seed: int = 0,
    among: Mask | bool = True,
) -> Examples | None:
    """Some cells of each class in `labels`; None if there are none.

    They are spread evenly over blocks, so that a short stroke is not drowned by a large region.
    `among` marks the cells of a block that may be taken.
    """
    settings = source.encoder.settings
    side, step = settings.block_cells, settings.cell_px * settings.mpp / grid.cell_um
    centres = [_centres(length, step, settings) for length in grid.shape]
    coarse = labels.take(centres[0], axis=0).take(centres[1], axis=1)
    coarse[centres[0] < 0] = coarse[:, centres[1] < 0] = 0
    by_block = coarse.reshape(len(coarse) // side, side, -1, side).swapaxes(1, 2).copy()
    by_block *= among

    random = np.random.default_rng(seed)
    chosen: dict[Block, list[int]] = defaultdict(list)
    for label in classes_in(coarse):
        amounts = np.count_nonzero(
            (by_block == label.value).reshape(*by_block.shape[:2], -1), axis=2
        )
        blocks = np.argwhere(amounts)
        if len(blocks) > blocks_a_class:
            odds = np.sqrt(amounts[amounts > 0])
            blocks = random.choice(blocks, blocks_a_class, replace=False, p=odds / odds.sum())
        left = cells_a_class
        smallest_first = sorted(blocks.tolist(), key=lambda block: amounts[*block])
        for done, (row, column) in enumerate(smallest_first):
            cells = random.permutation(np.flatnonzero(by_block[row, column] == label.value))
            taken = cells[: max(1, left // (len(blocks) - done))].tolist()
            chosen[row, column] += taken
            left -= len(taken)

    def read(block: Block) -> Examples:
        rows, columns = np.divmod(chosen[block], side)
        cells = [centres[0][block[0] * side + rows], centres[1][block[1] * side + columns]]
        seen = describe(source[block], rows, columns)
        return Examples(
            by_block[block][rows, columns],
            np.transpose(cells),
            np.tile(block, (len(rows), 1)),
            seen,
        )

    if not chosen:
        return None
    return Examples.joined(in_parallel(read, sorted(chosen), "Reading examples", progress))


def _centres(length: int, step: float, settings: EncoderSettings) -> NDArray[np.intp]:
    """The map cell under each cell of whole blocks, or -1.

    Past the edge the encoder sees a reflection, which gives small images mirrored examples at no
    cost. It reflects only what the last block has read, so it reaches no further than that is wide.
    """
    side = settings.block_cells
    cells = math.ceil(length / step / side) * side
    centres = ((np.arange(cells) + 0.5) * step).astype(np.intp)
    centres = np.minimum(centres, 2 * length - 1 - centres)
    first_read = max(0, (cells - side - settings.margin_cells) * step)
    centres[-side:][centres[-side:] < first_read] = -1
    return centres
