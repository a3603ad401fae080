"""What every kind of network looks like to the code that runs, caches and draws it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from napari_lacpattern.classes import ClassName
from napari_lacpattern.geometry import Box, Bytes, Mask
from napari_lacpattern.models.running.runners import Runner

Votes = NDArray[np.uint16]
"""(rows, columns, classes): summed probabilities, in units of 1 / `ONE_VOTE`."""
VoteCount = Literal[1, 9]

# Whole numbers add up to the same total in any order, so the map cannot depend on the panning.
ONE_VOTE = 4096


class Lattice(BaseModel, frozen=True):
    """Where a network's answers lie: enough to read its cached map with the network gone.

    The network is run at *sites*, which are cells. Each site votes for its own cell and for those
    within `halo`, so the votes of a block overhang its neighbours and no site is run twice.
    """

    key: str
    """Changes with anything that could change the answers."""
    classes: tuple[ClassName, ...]
    cell_um: float
    block: int
    """Cells along the side of a block."""
    votes: VoteCount
    tiled: bool = False
    """A site is a tile of 3 × 3 cells, run on its own. Otherwise a block is run at once."""
    detail: int = 1
    """Answers along the side of a cell, for a network that gives a map of each tile."""

    @property
    def halo(self) -> int:
        return int(self.tiled or self.votes == 9)

    @property
    def may_stop_early(self) -> bool:
        """Only there does each vote cost a run of its own, and weigh as much as the others."""
        return self.tiled and self.votes == 9 and self.detail == 1


class Network(ABC):
    """Turns one block of pixels into votes."""

    lattice: Lattice
    runner: Runner
    mpp: float
    block_px: int
    margin_px: int
    tiles_a_core: int = 8
    """How many a CPU runs in one step of about half a second, which a pan may have to wait for."""

    @property
    def needed_mpp(self) -> float:
        """The pixel size that the network itself sees."""
        return self.mpp

    def pixel_box(self, block: tuple[int, int]) -> Box:
        """The pixels, at `mpp`, that `predict` needs for the block in this row and column."""
        return Box.of_block(block, self.block_px).grown(self.margin_px)

    @abstractmethod
    def predict(self, pixels: Bytes, sites: Mask) -> Votes:
        """The votes of `sites` (block, block), over the block grown by the halo, in its detail."""


def soft_vote(probabilities: Any, halo: int, runner: Runner | None = None) -> Votes:
    """Gertych's equation 1: each cell sums the probabilities of the sites that cover it.

    `probabilities` (rows, columns, classes) is a numpy array, or an array on `runner`'s device,
    where the sum is then taken. Sites that were not run hold zeros.
    """
    rows, columns, classes = probabilities.shape
    shape = (rows + 2 * halo, columns + 2 * halo, classes)
    ballots = (probabilities * ONE_VOTE).round()
    total = runner.zeros(shape) if runner else np.zeros(shape, np.float32)
    for down, right in np.ndindex(2 * halo + 1, 2 * halo + 1):
        total[down : down + rows, right : right + columns] += ballots
    return counted(runner.fetch(total) if runner else total)


def counted(votes: NDArray[np.floating]) -> Votes:
    if not np.isfinite(votes).all():
        raise FloatingPointError("its answer is not a number")
    return votes.astype(np.uint16)


def softmax(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))
