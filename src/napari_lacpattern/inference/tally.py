"""The votes of one network on one slide, and which of its sites are still to be run."""

from __future__ import annotations

import math
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_lacpattern.geometry import Box, Floats, Grid, Mask
from napari_lacpattern.inference import stopping
from napari_lacpattern.inference.cache import Block, BlockStore
from napari_lacpattern.models.network import Lattice, Votes

# A tile network's first pass, whose tiles do not overlap. Blocks are whole tiles wide.
FIRST_PASS = (slice(1, None, 3), slice(1, None, 3))

_SUBCELL = 32
_HELD_BYTES = 100_000_000  # Of blocks that the cache has too. A fine map has 0.6 MB a mm².


class Tally:
    """A stored block holds its votes and, as one more channel, the sites that cast them."""

    def __init__(self, lattice: Lattice, grid: Grid, store: BlockStore) -> None:
        self.lattice, self.store = lattice, store
        self._scale = grid.cell_um / lattice.cell_um
        self._halo = lattice.halo * lattice.detail
        self._marks = (slice(self._halo, -self._halo or None, lattice.detail),) * 2
        """Where a stored block notes its sites."""
        self.blocks = tuple(math.ceil(side * self._scale / lattice.block) for side in grid.shape)
        self._box = Box.of([count * lattice.block for count in self.blocks])
        self.wanted: Mask = np.zeros(self._box.shape, bool)
        self.ran: Mask = np.zeros(self._box.shape, bool)
        self.failed: Mask = np.zeros(self._box.shape, bool)
        self.stops_early = False
        """Whether votes that cannot change a label are left out. Their sites count as run."""
        self._favoured: Votes = np.zeros((*self._box.shape, 2), np.uint16)
        self._loaded: dict[Block, Votes | None] = {}
        """Oldest first."""
        side = (lattice.block + 2 * lattice.halo) * lattice.detail
        self._shape = side, side, len(lattice.classes) + 1
        self._most_loaded = max(16, _HELD_BYTES // (2 * math.prod(self._shape)))

    def want(self, tissue: Mask) -> None:
        """Aim at the sites that vote for `tissue`, a mask on the map's grid."""
        rows, columns = (self._nearest(range(side)) for side in tissue.shape)
        sites = np.zeros_like(self.wanted)
        shrunk = _any_of_equal(_any_of_equal(tissue, rows).T, columns).T
        sites[np.ix_(np.unique(rows), np.unique(columns))] = shrunk
        if self.lattice.tiled:
            sites = self._spread(sites)
            if self.lattice.votes == 1:
                every, sites = sites, np.zeros_like(sites)
                sites[FIRST_PASS] = every[FIRST_PASS]
        self.wanted = sites

    def sites_of(self, block: Block) -> Box:
        return Box.of_block(block, self.lattice.block)

    def pending_and_needless(self, block: Block) -> tuple[Mask, Mask]:
        """Its sites that can be run now, and those of them whose votes cannot change a label."""
        return self._pending_and_needless(self.sites_of(block))

    @property
    def waiting(self) -> Mask:
        """The sites that can be run now. Others may follow when these are."""
        return self._pending_and_needless(self._box)[0]

    def blocks_with(self, sites: Mask) -> Mask:
        """Which blocks hold one of `sites`, a mask of all sites or of the first pass."""
        rows, columns = self.blocks
        found = sites.reshape(rows, -1, sites.shape[1]).any(axis=1).reshape(rows, columns, -1)
        return np.asarray(found.any(axis=2))

    def wanted_by_block(self) -> NDArray[np.intp]:
        rows, columns = self.blocks
        by_row = self.wanted.reshape(rows, self.lattice.block, -1).sum(axis=1, dtype=np.uint16)
        return np.asarray(by_row.reshape(rows, columns, -1).sum(axis=2, dtype=np.intp))

    def load(self, block: Block) -> Votes | None:
        """Take up what the cache has, if that is more than is here: another run may have added."""
        stored = self.store.get(block)
        held = self._loaded.get(block)
        if held is None or (stored is not None and stored[..., -1].sum() > held[..., -1].sum()):
            self.hold(block, stored)
        return self._loaded[block]

    def hold(self, block: Block, stored: Votes | None) -> None:
        self._loaded.pop(block, None)
        self._loaded[block] = stored
        if self.store.keeps and len(self._loaded) > self._most_loaded:
            del self._loaded[next(iter(self._loaded))]
        where = self.sites_of(block).slices
        if self.lattice.may_stop_early:
            self._favoured[where] = 0 if stored is None else stopping.favourites(stored[..., :-1])
        self.ran[where] = stored is not None and stored[*self._marks, -1] > 0

    def total(self, held: Votes | None, sites: Mask, votes: Votes | int) -> Votes:
        """What there is to store for a block, once these new votes are added to what it held."""
        total = np.zeros(self._shape, np.uint16) if held is None else held.copy()
        total[..., :-1] += votes
        total[*self._marks, -1] += sites
        return total

    def cells_under(self, block: Block) -> Box:
        """The map cells that this block's votes can change."""
        return self._answers_of(block).grown(1).rect(1).cells(self._scale * self.lattice.detail)

    def probabilities(self, cells: Box) -> Floats:
        """(classes, rows, columns) at these map cells, interpolated. Zero where nothing voted."""
        # Positions are rounded on the whole slide's scale, so they are the same from any box.
        scale = self._scale * self.lattice.detail
        ys, xs = (
            np.round(((np.arange(part.start, part.stop) + 0.5) * scale - 0.5) * _SUBCELL) / _SUBCELL
            for part in cells.slices
        )
        window = Box(math.floor(ys[0]), math.floor(xs[0]), int(ys[-1]) + 2, int(xs[-1]) + 2)
        votes = self._votes(window)
        votes /= np.maximum(votes.sum(axis=0), 1)
        x, y = np.meshgrid(np.float32(xs - window.left), np.float32(ys - window.top))
        planes = np.empty((len(votes), *cells.shape), np.float32)
        for coarse, plane in zip(votes, planes, strict=True):
            cv2.remap(coarse, x, y, cv2.INTER_LINEAR, dst=plane)
        return planes

    def standing(self, cells: Box) -> tuple[Mask, Mask, Mask]:
        """For these map cells: which have a vote, which lack one, and which lost one to a fault."""
        rows, columns = (self._nearest(range(part.start, part.stop)) for part in cells.slices)
        window = Box(rows[0], columns[0], rows[-1] + 1, columns[-1] + 1).grown(1).clipped(self._box)
        wanted, ran, failed = (m[window.slices] for m in (self.wanted, self.ran, self.failed))
        # A dense network's halo only smooths: it does not label cells that were never looked at.
        voted = self._spread(ran) if self.lattice.tiled else ran
        lacking = wanted & ~ran
        voted, due, lost = (
            mask.take(rows - window.top, axis=0).take(columns - window.left, axis=1)
            for mask in (voted, self._spread(lacking), self._spread(lacking & failed))
        )
        return voted, due, lost

    def _pending_and_needless(self, sites: Box) -> tuple[Mask, Mask]:
        around = sites.grown(stopping.REACH).clipped(self._box)
        where, inner = around.slices, sites.within(around)
        to_come = self.wanted[where] & ~self.ran[where] & ~self.failed[where]
        if not self.stops_early:
            return to_come[inner], np.zeros(sites.shape, bool)
        needless, too_soon = stopping.late_sites(around, self._favoured[where], to_come)
        return (to_come & ~too_soon)[inner], (to_come & needless)[inner]

    def _votes(self, window: Box) -> Floats:
        total = np.zeros((len(self.lattice.classes), *window.shape), np.float32)
        for block in self._blocks_near(window):
            stored = self._loaded[block] if block in self._loaded else self.load(block)
            if stored is not None:
                covered = self._answers_of(block)
                shared = covered.clipped(window)
                total[:, *shared.within(window)] += np.moveaxis(
                    stored[*shared.within(covered), :-1], 2, 0
                )
        return total

    def _answers_of(self, block: Block) -> Box:
        return Box.of_block(block, self.lattice.block * self.lattice.detail).grown(self._halo)

    def _blocks_near(self, window: Box) -> Iterator[Block]:
        near = window.grown(self._halo).rect(1).cells(self.lattice.block * self.lattice.detail)
        near = near.clipped(Box.of(self.blocks))
        for row in range(near.top, near.bottom):
            for column in range(near.left, near.right):
                yield row, column

    def _nearest(self, cells: range) -> NDArray[np.intp]:
        return ((np.arange(cells.start, cells.stop) + 0.5) * self._scale).astype(np.intp)

    def _spread(self, sites: Mask) -> Mask:
        reach = np.ones((2 * self.lattice.halo + 1,) * 2, np.uint8)
        return np.asarray(cv2.dilate(sites.view(np.uint8), reach)).view(bool)


def _any_of_equal(mask: Mask, keys: NDArray[np.intp]) -> Mask:
    """Merge the rows that have one key. `keys` ascend. numpy's reduceat is much slower."""
    _, starts, counts = np.unique(keys, return_index=True, return_counts=True)
    mask = np.ascontiguousarray(mask)
    merged = mask[starts]
    for offset in range(1, counts.max()):
        merged |= mask[starts + np.minimum(offset, counts - 1)]
    return merged
