"""Areas on a map, by class and by standing."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_lacpattern.classes import CLASSES, Label
from napari_lacpattern.geometry import Box, Bytes
from napari_lacpattern.inference.cells import State

Counts = NDArray[np.int64]


def count(cells: Bytes) -> Counts:
    """How often each byte occurs. OpenCV counts in floats, which are exact up to 4096²."""
    counts = np.zeros(256, np.int64)
    for tile in Box.of(cells.shape).tiles(4096):
        counts += cv2.calcHist([cells[tile.slices]], [0], None, [256], [0, 256]).ravel().astype(int)
    return counts


def classes_in(labels: Bytes) -> list[Label]:
    counts = count(labels)
    return [label for label in CLASSES if counts[label]]


@dataclass(frozen=True, eq=False)
class Totals:
    counts: Counts
    cell_mm2: float

    @property
    def areas_mm2(self) -> dict[Label, float]:
        by_label = self.counts.reshape(16, 16).sum(axis=0)
        return {label: self._mm2(by_label[label]) for label in CLASSES}

    @property
    def tissue_mm2(self) -> float:
        return self._mm2(self.counts[State.WAITING :].sum())

    @property
    def coverage(self) -> float:
        """The share of the tissue that has a class."""
        return float(self.counts[State.PROVISIONAL :].sum() / max(1, self.counts[1:].sum()))

    def mm2(self, *states: np.uint8) -> float:
        return self._mm2(sum(self.counts[state : state + 16].sum() for state in states))

    def _mm2(self, cells: int) -> float:
        return round(int(cells) * self.cell_mm2, 6)
