"""Random crops of the labelled tissue, with the classes equally often at their centre.

The labelled parts are copied once to a scratch folder, so that training holds no slide open, needs
little memory, and is not disturbed by corrections that are made meanwhile.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.geometry import CELL_UM, Box, Bytes, Floats, Patch
from napari_lacpattern.inference.cells import LABEL_BITS
from napari_lacpattern.progress import Progress
from napari_lacpattern.review.totals import count
from napari_lacpattern.slide.slide import Slide
from napari_lacpattern.slide.tissue import territory
from napari_lacpattern.training.fields import Field, Labelled
from napari_lacpattern.training.split import trainable

HELD = np.uint8(0x10)
"""Marks a label that is a model's own answer, which holds the model where nobody corrected it."""
_HELD_WEIGHT = 0.1


@dataclass(frozen=True)
class Cropping:
    mpp: float
    side_px: int
    cell_px: int
    """The network answers once for each square of this side."""
    any_angle: bool = False
    """Otherwise, a crop is in one of the eight orientations."""
    zoom: float = 1.0
    """A crop is enlarged or reduced by up to this factor."""
    min_tissue: float = 0.0
    piece_px: int = 2048
    read: Callable[[Slide, Box, float], Bytes] = Slide.read
    """Gives the pixels of a piece, from which crops are then taken."""

    @property
    def side_um(self) -> float:
        return self.side_px * self.mpp

    @property
    def reach_um(self) -> float:
        """How far from its centre, along an axis, a crop can extend."""
        return self.side_um / 2 * self.zoom * (math.sqrt(2) if self.any_angle else 1)


@dataclass(frozen=True, eq=False)
class _Piece:
    path: Path
    """An array of (rows, columns, RGB and label)."""
    mpp: float
    centres: Bytes
    """The labels on a coarser grid, wherever a crop may be centred."""


class Crops:
    def __init__(
        self,
        fields: Sequence[Field],
        cropping: Cropping,
        folder: Path,
        progress: Progress,
        known: Collection[Label] = (),
    ) -> None:
        """The `known` classes are answered for, even if the fields have none of them."""
        self.cropping = cropping
        self._pieces: list[_Piece] = []
        content = hashlib.sha256()
        for done, field in enumerate(fields):
            with field.open() as labelled:
                for array, mpp, centres in _cut(labelled, cropping):
                    progress("Reading labelled tissue", done, len(fields))
                    path = folder / f"{len(self._pieces)}.npy"
                    try:
                        np.save(path, array)
                    except OSError as error:
                        raise UserError(f"{folder}: cannot write: {one_line(error)}") from error
                    content.update(array.data)
                    self._pieces.append(_Piece(path, mpp, centres))
        self.digest = content.hexdigest()
        cells = np.array([count(piece.centres) for piece in self._pieces])
        cells[:, 0] = 0
        self._labels = np.flatnonzero(cells.sum(axis=0))
        self.classes = trainable([*known, *(self._labels & LABEL_BITS).tolist()])
        labelled = cells[:, self.classes].sum(axis=0)
        self.shares = labelled / labelled.sum()
        self._odds = (cells[:, self._labels] / cells[:, self._labels].sum(axis=0)).T
        held = self._labels >= HELD
        # Where answers are held, half of the crops are centred on those.
        times = np.where(held, np.count_nonzero(~held), np.count_nonzero(held) or 1)
        self._turns = np.repeat(np.arange(len(held)), times)
        self.an_epoch: int = math.ceil(
            labelled.sum() * (CELL_UM / cropping.side_um) ** 2 * (1 + held.any())
        )

    def batch(self, size: int, random: np.random.Generator) -> tuple[Bytes, Floats]:
        """Pixels (crops, side, side, RGB), and (crops, classes, rows, columns): the share of each
        cell that has each class. Unlabelled pixels are in no share, and held ones count little."""
        turns = np.resize(random.permutation(self._turns), size)
        crops = np.stack([self._crop(index, random) for index in turns.tolist()])
        cell = self.cropping.cell_px
        cells = self.cropping.side_px // cell
        labels = np.ascontiguousarray(crops[..., 3]).reshape(size, cells, cell, cells, cell)
        shares: Floats = np.zeros((size, len(self.classes), cells, cells), np.float32)
        for value in self._labels.tolist():
            share = (labels == value).mean(axis=(2, 4), dtype=np.float32)
            weight = _HELD_WEIGHT if value & HELD else 1
            shares[:, self.classes.index(Label(int(value & LABEL_BITS)))] += weight * share
        return np.ascontiguousarray(crops[..., :3]), shares

    def _crop(self, index: int, random: np.random.Generator) -> Bytes:
        cropping = self.cropping
        piece = self._pieces[random.choice(len(self._pieces), p=self._odds[index])]
        array = np.load(piece.path, mmap_mode="r")
        shape = np.array(array.shape[:2])
        cell = random.choice(np.argwhere(piece.centres == self._labels[index]))
        centre = (cell + random.random(2)) * shape / piece.centres.shape
        reach = cropping.reach_um / piece.mpp
        if cropping.cell_px == cropping.side_px:  # A tile is kept on the image, where it fits.
            inset = np.minimum(reach, shape / 2)
            centre = centre.clip(inset, shape - inset)
        y, x = centre.round().astype(int).tolist()
        box = Box(y, x, y, x).grown(math.ceil(reach) + 1).clipped(Box.of(array.shape))
        near = np.array(array[box.slices])

        angle = random.uniform(0, 360) if cropping.any_angle else 90 * random.integers(4)
        scale = cropping.mpp / piece.mpp * cropping.zoom ** random.uniform(-1, 1)
        turn = cv2.getRotationMatrix2D((0, 0), float(angle), scale)[:, :2]
        turn = turn * (random.choice([-1, 1]), 1)
        middle = np.full(2, (cropping.side_px - 1) / 2)
        to_source = np.c_[turn, (x - box.left - 0.5, y - box.top - 0.5) - turn @ middle]

        def warp(source: Bytes, interpolation: int) -> np.ndarray:
            # Past the edge lies the reflection, as it does when a field is mapped.
            flags, size = interpolation | cv2.WARP_INVERSE_MAP, (cropping.side_px,) * 2
            return cv2.warpAffine(source, to_source, size, None, flags, cv2.BORDER_REFLECT)

        # Linear interpolation would blur the crops, which a slide that is mapped is not.
        crop = warp(near, cv2.INTER_CUBIC)
        crop[..., 3] = warp(near[..., 3], cv2.INTER_NEAREST)
        return crop


def _cut(labelled: Labelled, cropping: Cropping) -> Iterator[tuple[Bytes, float, Bytes]]:
    """Each labelled part with its surroundings: its array, its pixel size, and its centres."""
    slide, grid, labels, *_ = labelled
    mpp = max(cropping.mpp, slide.require_mpp())  # Enlarging can wait, and so takes no room.
    whole = Box.of(slide.shape_at(mpp / slide.require_mpp()))
    for tile in grid.box.tiles(math.ceil(cropping.piece_px * mpp / grid.cell_um)):
        if not (patch := Patch.trimmed(tile, labels[tile.slices] > 0)):
            continue
        core = patch.box.rect(grid.cell_um).cells(mpp).clipped(whole)
        if core.is_empty:
            continue
        box = core.grown(math.ceil(cropping.reach_um / mpp) + 1).clipped(whole)
        pixels, mask = cropping.read(slide, box, mpp), grid.resample(labels, box, mpp)
        own = np.zeros_like(mask)
        own[core.within(box)] = mask[core.within(box)]
        size = [max(1, round(side * mpp / CELL_UM)) for side in box.shape[::-1]]
        centres = np.asarray(cv2.resize(own, size, interpolation=cv2.INTER_NEAREST_EXACT), np.uint8)
        if cropping.min_tissue:
            overview = np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8)
            tissue = territory(overview, CELL_UM).astype(np.float32)
            window = (round(cropping.side_um / CELL_UM),) * 2
            centres[cv2.blur(tissue, window) < cropping.min_tissue] = 0
        yield np.dstack([pixels, mask]), mpp, centres
