"""Laying a model's map over a field's labels, and adding up where they agree."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_lacpattern.classes import TUMOUR_CLASSES, Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Box, Grid, Mask
from napari_lacpattern.inference.analysis import Analysis
from napari_lacpattern.inference.cells import LABEL_BITS
from napari_lacpattern.inference.prediction import Prediction
from napari_lacpattern.models.model import Model
from napari_lacpattern.progress import Progress
from napari_lacpattern.training.fields import Labelled

Areas = NDArray[np.float64]

IDS = len(Label)
LEVELS = 256
_TILE = 512


@dataclass(frozen=True, eq=False)
class Agreement:
    """Areas in mm², indexed by class id. Its size does not depend on the slide's."""

    confusion: Areas
    """(labelled, mapped)."""
    histogram: Areas
    """(labelled, class, level of that class's probability). `tumour` sums all tumour classes."""

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros((IDS, IDS)), np.zeros((IDS, IDS, LEVELS)))


def agreement(model: Model, labelled: Labelled, progress: Progress) -> Agreement:
    """Map the labelled part of a field, and compare each labelled pixel with the cell over it."""
    grid = Grid.for_map(labelled.slide.extent)
    rows, columns = (
        ((np.arange(count) + 0.5) * labelled.grid.cell_um / grid.cell_um).astype(int).clip(0, n - 1)
        for count, n in zip(labelled.grid.shape, grid.shape, strict=True)
    )
    tiles = [tile for tile in labelled.grid.box.tiles(_TILE) if labelled.labels[tile.slices].any()]
    wanted = np.zeros(grid.shape, bool)
    for tile in tiles:
        ys, xs = np.nonzero(labelled.labels[tile.slices])
        wanted[rows[ys + tile.top], columns[xs + tile.left]] = True

    voters, anywhere = _with_voters(wanted, grid, model), np.ones(grid.shape, bool)
    prediction = Prediction(model.info, grid, anywhere, labelled.cache, only=voters)
    analysis = Analysis(labelled.slide, model, prediction)
    analysis.finish(progress)
    if analysis.errors:
        raise UserError(analysis.errors[0])

    total = Agreement.empty()
    for tile in tiles:
        down, across = rows[tile.slices[0]], columns[tile.slices[1]]
        box = Box(int(down[0]), int(across[0]), int(down[-1]) + 1, int(across[-1]) + 1)
        cell_of = (down - box.top)[:, None] * box.shape[1] + across - box.left
        pixels = np.bincount((cell_of * IDS + labelled.labels[tile.slices]).ravel())
        pixels[::IDS] = 0
        pairs = np.flatnonzero(pixels)
        cells, truth = np.divmod(pairs, IDS)
        areas = pixels[pairs] * labelled.grid.cell_mm2
        mapped = prediction.cells[box.slices].ravel()[cells] & LABEL_BITS
        np.add.at(total.confusion, (truth, mapped), areas)
        planes = prediction.probabilities(box).reshape(len(prediction.classes), -1)[:, cells]
        scores = dict(zip(prediction.classes, planes, strict=True))
        scores[Label.TUMOUR] = planes[np.isin(prediction.classes, TUMOUR_CLASSES)].sum(axis=0)
        for label, score in scores.items():
            levels = np.rint(score * (LEVELS - 1)).astype(int)
            np.add.at(total.histogram[:, label], (truth, levels), areas)
    return total


def _with_voters(wanted: Mask, grid: Grid, model: Model) -> Mask:
    """A cell's class also depends on its neighbours' votes, which a whole slide's map has."""
    reach_um = max(x.cell_um * (1 if x.tiled else 1 + x.halo) for x in model.info.lattices)
    side = 2 * math.ceil(reach_um / grid.cell_um) + 1
    return np.asarray(cv2.dilate(wanted.view(np.uint8), np.ones((side, side), np.uint8))).view(bool)
