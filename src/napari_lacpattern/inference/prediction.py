"""What a model said about a slide, on the map's grid. It needs the cache, but not the model."""

from __future__ import annotations

import contextlib
import threading

import numpy as np
from numpy.typing import NDArray
from psygnal import Signal

from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Box, Bytes, Floats, Grid, Mask
from napari_lacpattern.inference.cache import Block, BlockStore, SlideCache, key_of_mask
from napari_lacpattern.inference.cells import State
from napari_lacpattern.inference.pieces import sift
from napari_lacpattern.inference.sampling import even_order
from napari_lacpattern.inference.tally import Tally
from napari_lacpattern.models.model import ModelInfo
from napari_lacpattern.models.network import Votes

PRIOR_FLOOR = 0.02
"""Added to a base's probabilities, so that a head can overrule it or add a class that it lacks."""

_TILE = 192


class Prediction:
    """Safe to use from several threads. `changed` is emitted in the thread that made the change."""

    changed = Signal(Box)

    def __init__(
        self,
        model: ModelInfo,
        grid: Grid,
        tissue: Mask,
        cache: SlideCache,
        *,
        only: Mask | None = None,
    ) -> None:
        """With `only`, just that part of the tissue is mapped."""
        self.model, self.grid, self.cache = model, grid, cache
        self.classes = model.classes
        self.lock = threading.RLock()
        self.tallies = [Tally(x, grid, cache.store("votes", x.key)) for x in model.lattices]
        self._smallest = {label: mm2 / grid.cell_mm2 for label, mm2 in model.smallest_mm2}
        self._turns: list[NDArray[np.intp]] = []
        self._aim_at(tissue, only)
        finished = self._finished_map().get()
        self._voted: Bytes = (
            np.full(grid.shape, State.WAITING, np.uint8) if finished is None else finished.copy()
        )
        self.cells: Bytes = self._voted.copy() if self._smallest else self._voted
        """The votes' winners, without the pieces that the model holds too small."""
        if finished is not None:
            for tally in self.tallies:
                tally.ran[:] = tally.wanted
            self._sift(grid.box)
            return
        for tally in (each for each in self.tallies if each.store.is_begun):
            for row, column in np.argwhere(tally.blocks_with(tally.wanted)).tolist():
                tally.load((row, column))
        if all(tally.ran.any() for tally in self.tallies):
            last = self.tallies[-1]
            blocks = np.argwhere(last.blocks_with(last.ran)).tolist()
            self.redraw(Box.around([last.cells_under((row, column)) for row, column in blocks]))
            with contextlib.suppress(UserError):  # A full disk must not bar the way to a review.
                self.keep_if_finished()

    @property
    def progress(self) -> tuple[int, int]:
        """The sites that have been tried, and all that are wanted."""
        with self.lock:
            tried = sum(np.count_nonzero(t.wanted & (t.ran | t.failed)) for t in self.tallies)
            return int(tried), int(sum(np.count_nonzero(t.wanted) for t in self.tallies))

    @property
    def turns(self) -> list[NDArray[np.intp]]:
        """For each network, when each block comes in an even sample of the tissue.

        A cell has a label only once all have voted, so the others go along with the first.
        """
        if turns := self._turns:  # The lock may be held for a while, by a thread that draws.
            return turns
        with self.lock:
            base, *heads = self.tallies
            first = even_order(base.wanted_by_block())
            self._turns = [first, *(_earliest_under(head, base, first) for head in heads)]
            return self._turns

    def set_tissue(self, tissue: Mask, changed: Box) -> None:
        with self.lock:
            self._aim_at(tissue)
        self.redraw(changed)

    def put(self, tally: Tally, block: Block, total: Votes) -> None:
        """Reports read the cache, so what cannot be stored does not count."""
        tally.store.put(total, block)
        with self.lock:
            tally.hold(block, total)

    def retry(self) -> None:
        """Make the blocks that failed pending again."""
        with self.lock:
            for tally in self.tallies:
                tally.failed[:] = False

    def fail(self, tally: Tally, block: Block) -> None:
        """Count a block as unread. That is not cached, so the next run tries it again."""
        with self.lock:
            tally.failed[tally.sites_of(block).slices] = True

    def probabilities(self, box: Box, networks: int | None = None) -> Floats:
        """(classes, rows, columns) in the order of `classes`, by the first `networks` or all."""
        with self.lock:
            combined = np.zeros((0, 0, 0), np.float32)
            for tally in self.tallies[:networks]:
                planes = tally.probabilities(box)
                if tally.lattice.classes != self.classes:
                    known, planes = planes, np.zeros((len(self.classes), *box.shape), np.float32)
                    planes[[self.classes.index(label) for label in tally.lattice.classes]] = known
                if combined.size:
                    combined += PRIOR_FLOOR
                    planes *= combined
                planes /= np.maximum(planes.sum(axis=0), 1e-12)
                combined = planes
            return combined

    def redraw(self, box: Box) -> None:
        """Bring `cells` up to date with the votes."""
        box = box.clipped(self.grid.box)
        for part in box.tiles(_TILE):
            if self._wanted[part.slices].any():
                with self.lock:
                    self._voted[part.slices] = self._compose(part)
        self.changed.emit(self._sift(box))

    def keep_if_finished(self) -> None:
        """Cache the whole map, so that the slide opens without its blocks being read."""
        with self.lock:
            if any((tally.wanted & ~tally.ran).any() for tally in self.tallies):
                return
            if ((self._voted < State.FINAL) & self._wanted).any():
                return  # Another thread has yet to draw its block, and will come here after it.
            store, cells = self._finished_map(), self._voted.copy()
        if store.get() is None:
            store.put(cells)

    def _aim_at(self, tissue: Mask, only: Mask | None = None) -> None:
        self._tissue = tissue.copy()
        self._turns = []
        self._wanted = self._tissue if only is None else only
        for tally in self.tallies:
            tally.want(self._wanted)

    def _sift(self, box: Box) -> Box:
        """Follow new votes in `box`. Returns where `cells` may have changed."""
        if not self._smallest or box.is_empty:
            return box
        with self.lock:
            return sift(self._voted, self.cells, self._wanted, self._tissue, box, self._smallest)

    def _finished_map(self) -> BlockStore:
        return self.cache.store("map", f"{self.model.digest}-{key_of_mask(self._wanted)}")

    def _compose(self, box: Box) -> Bytes:
        voted, due, lost = zip(*(tally.standing(box) for tally in self.tallies), strict=True)
        labels = np.zeros(box.shape, np.uint8)
        if np.all(voted, axis=0).any():
            labels = most_likely(self.probabilities(box), self.classes)
        cells = labels | np.where(np.any(due, 0), State.PROVISIONAL, State.FINAL)
        if not np.all(voted):
            unlabelled = ~np.all(voted, axis=0)
            cells[unlabelled] = np.where(np.any(lost, 0), State.UNREAD, State.WAITING)[unlabelled]
        return cells


def _earliest_under(head: Tally, base: Tally, turns: NDArray[np.intp]) -> NDArray[np.intp]:
    own_um, base_um = (tally.lattice.block * tally.lattice.cell_um for tally in (head, base))
    for count in head.blocks:
        spans = (Box(n, 0, n + 1, 0).rect(own_um).cells(base_um) for n in range(count))
        earliest = [turns[min(span.top, len(turns) - 1) : span.bottom].min(0) for span in spans]
        turns = np.transpose(earliest)
    return turns


def most_likely(planes: Floats, classes: tuple[int, ...]) -> Bytes:
    """An argmax over the first axis, which numpy's own does several times more slowly."""
    best = planes[0].copy()
    labels = np.full(best.shape, classes[0], np.uint8)
    for plane, label in zip(planes[1:], classes[1:], strict=True):
        np.copyto(labels, np.uint8(label), where=plane > best)
        np.maximum(best, plane, out=best)
    return labels
