"""The review of one slide. Its map is the model's label wherever there is no correction."""

from __future__ import annotations

import contextlib
import logging
import operator
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from psygnal import Signal

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError, legible
from napari_lacpattern.geometry import Box, Bytes, Grid, Mask, Patch
from napari_lacpattern.inference.cache import SlideCache
from napari_lacpattern.inference.cells import LABEL_BITS, State
from napari_lacpattern.review.history import Edit, History
from napari_lacpattern.review.mapper import Mapper
from napari_lacpattern.review.marks import Marks
from napari_lacpattern.review.seen import Seen
from napari_lacpattern.review.totals import Totals, count
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.slide import tissue
from napari_lacpattern.slide.slide import Slide

log = logging.getLogger(__name__)


class Review:
    """`cells` is both what is shown and what is counted; see `inference.cells` for its bytes.

    Each gesture is clipped to tissue, is one step of `history`, and is saved before it returns.
    It returns whether it changed anything.
    """

    changed = Signal(Box)
    """Emitted in whichever thread changed the cells."""

    def __init__(self, workspace: Workspace, slide: Slide) -> None:
        self.workspace, self.slide = workspace, slide
        self.grid = grid = Grid.for_map(slide.extent)
        self.cache = workspace.cache_of(slide)
        self.history = History(workspace.database, slide.fingerprint)
        self.seen = Seen(workspace, slide)
        self.cells: Bytes = np.zeros(grid.shape, np.uint8)
        self._counts = np.bincount([0], [self.cells.size], 256).astype(np.int64)
        self._lock = threading.Lock()
        self._tissue_version = workspace.tissue_version(slide)
        self._found_tissue = cached_tissue(slide, grid, self.cache, self._tissue_version)
        self._corrections = Marks("labels", grid, slide.require_mpp())
        self._added_tissue = Marks("tissue", grid, slide.require_mpp())
        for marks in (self._corrections, self._added_tissue):
            marks.replay(self.history.edits, grid.box)
        self.tissue: Mask = self._found_tissue | self._added_tissue.values.view(bool)
        self.mapper = Mapper(workspace, slide, self.history, self.tissue)
        self._deliver: Callable[[Callable[[], None]], object] = operator.call
        self._owner: int | None = None
        self.mapper.changed.connect(self._on_votes)
        self.history.toggled.connect(self._replay)
        self._refresh(grid.box)
        self._is_model_damaged = workspace.is_model_damaged(slide)
        for damage in self.damage:
            log.warning("%s See `lacpattern repair`.", damage)

    @classmethod
    def open(cls, workspace: Workspace, path: Path | str, mpp: float | str | None = None) -> Self:
        return cls.of(workspace, workspace.open_slide(path, mpp))

    @classmethod
    def of(cls, workspace: Workspace, slide: Slide) -> Self:
        """Take over an open slide, closing it if it cannot be reviewed."""
        try:
            return cls(workspace, slide)
        except BaseException:
            slide.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.slide.close()

    @property
    def totals(self) -> Totals:
        return Totals(self._counts, self.grid.cell_mm2)

    @property
    def is_up_to_date(self) -> bool:
        """False once the workspace has another reader, or model, pixel size or mask for it."""
        return (
            self.workspace.reader == self.history.reader
            and self.workspace.mpp_of(self.slide) in (None, self.slide.mpp)
            and self.workspace.model_of(self.slide) == self.mapper.base_info
            and self.workspace.tissue_version(self.slide) == self._tissue_version
        )

    @property
    def damage(self) -> list[str]:
        """What is stored for the slide, cannot be read, and so is not in `cells`; in words."""
        items = [f"the edit {name}" for name in self.history.damaged.values()]
        if self._is_model_damaged and self.mapper.base_info is None:
            items.append("the record of its model")
        name = legible(self.slide.path.name)
        return [f"{name}: {item} is damaged, and is left out." for item in items]

    def repair(self) -> list[str]:
        """Give up what is damaged, and return what that was."""
        given_up = self.damage
        self.history.discard_damaged()
        if self.workspace.is_model_damaged(self.slide):
            self.workspace.set_model(self.slide.fingerprint, None)
        self._is_model_damaged = False
        return given_up

    def take_votes_through(self, deliver: Callable[[Callable[[], None]], object]) -> None:
        """Let only this thread change `cells`: `deliver` runs other threads' changes on it."""
        self._deliver, self._owner = deliver, threading.get_ident()

    def labels(self, box: Box | None = None) -> Bytes:
        return self.cells[(box or self.grid.box).slices] & LABEL_BITS

    def corrections(self, box: Box | None = None) -> Bytes:
        """The classes that a person drew, accepted or imported; zero elsewhere."""
        return self._corrections.values[(box or self.grid.box).slices] & LABEL_BITS

    def targets(self) -> Bytes:
        """The corrections that a model may learn. Tissue is often excluded for where it lies, and
        not for how it looks, so that class is left out."""
        labels = self.corrections()
        labels[labels == Label.EXCLUDED.value] = 0
        return labels

    def paint(self, patch: Patch, label: Label, *, only: Label | None = None) -> bool:
        """Give the patch a class or, with `only`, just those of its cells that now have that."""
        if only is not None:
            patch = patch.where(self.labels(patch.box) == only.value)
        return self.correct(f"Label as {label.text}", patch, label, State.DRAWN)

    def accept(self, patch: Patch) -> bool:
        """Vouch for the model's labels, which makes them training data."""
        patch = patch.where(self.corrections(patch.box) == 0)
        return self.correct("Accept", patch, self.labels(patch.box), State.ACCEPTED)

    def revert(self, patch: Patch) -> bool:
        """Remove corrections, so that the model's labels show again."""
        return self._mark(self._corrections, "Revert to the model", patch, 0)

    def add_tissue(self, patch: Patch) -> bool:
        patch = patch.where(~self.tissue[patch.box.slices])
        return self._mark(self._added_tissue, "Add tissue", patch, 1)

    def correct(self, action: str, patch: Patch, labels: Bytes | Label, how: np.uint8) -> bool:
        """Set the patch to `labels`, one class or an array over its box. Zeros are left alone."""
        values = np.asarray(labels, np.uint8)
        touched = patch.mask & self.tissue[patch.box.slices] & (values != 0)
        return self._mark(self._corrections, action, Patch(patch.box, touched), values | how)

    def _mark(self, marks: Marks, action: str, patch: Patch, values: Bytes | int) -> bool:
        self.history.sync()
        if not (patch.mask & (marks.values[patch.box.slices] != values)).any():
            return False
        self.history.add(marks.edit(self.workspace.author, action, patch, values))
        return True

    def _replay(self, toggled: list[Edit]) -> None:
        for marks in (self._corrections, self._added_tissue):
            boxes = [marks.box_of(edit) for edit in toggled if edit.target == marks.target]
            if boxes:
                box = Box.around(boxes)
                marks.replay(self.history.edits, box)
                if marks is self._added_tissue:
                    where = box.slices
                    self.tissue[where] = self._found_tissue[where] | marks.values[where].view(bool)
                    self.mapper.tissue_changed(box)
                self._refresh(box)

    def _on_votes(self, box: Box) -> None:
        if threading.get_ident() == self._owner:
            self._refresh(box)
        else:
            self._deliver(partial(self._refresh, box))

    def _refresh(self, box: Box) -> None:
        where = box.slices
        with self._lock:
            prediction, corrections = self.mapper.prediction, self._corrections.values[where]
            said = prediction.cells[where] if prediction else State.WAITING
            # A correction's byte is above any of the model's.
            cells = np.maximum(said * self.tissue[where].view(np.uint8), corrections)
            others = 0 if box == self.grid.box else self._counts - count(self.cells[where])
            self._counts = others + count(cells)
            self.cells[where] = cells
        self.changed.emit(box)


def cached_tissue(
    slide: Slide, grid: Grid, cache: SlideCache, version: int = tissue.VERSION
) -> Mask:
    """For a slide of a workspace, `version` is its `tissue_version`."""
    store = cache.store("tissue", version)
    mask = store.get()
    if mask is None:
        mask, read_whole = tissue.find_tissue(slide, grid, version)
        if read_whole:
            with contextlib.suppress(UserError):  # A full disk must not bar the way to a review.
                store.put(mask)
    return mask
