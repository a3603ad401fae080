"""Finding a slide's review in a workspace of format 1.

That format knew a slide by a fingerprint of its file, which anonymising changes, and which two
scans can share. It kept no pixels, so the evidence is the path, the tissue mask and the edits.
"""

from __future__ import annotations

import math

import numpy as np

from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Box, Grid, Mask
from napari_lacpattern.inference.cache import SlideCache
from napari_lacpattern.review.history import History
from napari_lacpattern.review.marks import Marks
from napari_lacpattern.slide.formats import file_of
from napari_lacpattern.slide.reader import file_fingerprint
from napari_lacpattern.slide.scales import downsample_of
from napari_lacpattern.slide.slide import Slide
from napari_lacpattern.slide.tissue import find_tissue
from napari_lacpattern.store import slides
from napari_lacpattern.store.cache_folder import CacheFolder
from napari_lacpattern.store.database import Database
from napari_lacpattern.store.slides import SlideRecord

_AGREEMENT = 0.995
"""Not 1, because decoders round differently."""
_TELLING_ROWS = 32
"""A mask with this many different rows is no other scan's. That of a cropped field has one."""


class EarlierReviews:
    def __init__(self, database: Database, cache: CacheFolder) -> None:
        self._database, self._cache = database, cache

    def of(self, slide: Slide, *, is_new: bool) -> list[SlideRecord]:
        """The unclaimed records that are this slide's."""
        if not slides.any_unclaimed(self._database):
            return []
        key = slide.released_fingerprint
        record = slides.unclaimed(self._database, key) if key else None
        found = [record] if record and self._is_its_own(slide, record) else []
        replaced = slides.unclaimed_at(self._database, slide.path) if is_new else []
        return found + [r for r in replaced if r.key != key and self._was_rewritten(slide, r)]

    def could_be(self, slide: Slide, record: SlideRecord) -> bool:
        """Whether nothing speaks against it: the record's mask and corrections lie on this scan."""
        if _was_misplaced(slide):
            return True
        cached, history = self._cached_mask(slide, record), History(self._database, record.key, "")
        edits = [edit for edit in history.edits if edit.target in ("labels", "tissue")]
        if cached is None and not edits:
            return True
        if (mask := _first_mask(slide, record)) is None:
            return False
        if cached is not None:
            if cached.shape != mask.shape:
                return False
            return bool((cached & mask).sum() >= _AGREEMENT * (cached | mask).sum())
        grid, mpp = _grid(slide, record)
        cell_px = grid.cell_um / mpp
        # Corrections are clipped to the mask, which is another at another pixel size.
        edits = [e for e in edits if math.isclose(e.details["cell_px"], cell_px, rel_tol=0.01)]
        if not edits:
            return bool(record.mpp)
        painted, added = Marks("labels", grid, mpp), Marks("tissue", grid, mpp)
        for marks in (painted, added):
            marks.replay(edits, grid.box)
        on_tissue = np.count_nonzero(painted.values[mask | (added.values > 0)])
        boxes = [Box(*edit.details["box"]) for edit in edits]
        is_inside = all(box.clipped(grid.box.grown(1)) == box for box in boxes)
        return is_inside and bool(on_tissue >= _AGREEMENT * np.count_nonzero(painted.values))

    def _is_its_own(self, slide: Slide, record: SlideRecord) -> bool:
        """Of two scans with its fingerprint, it is the one's that it fits or, failing that,
        the one's that it names."""
        if record.path != slide.path:
            try:
                with Slide(record.path) as named:
                    if named.identity != slide.identity and (
                        named.released_fingerprint == record.key
                    ):
                        return self.could_be(slide, record) and not self.could_be(named, record)
            except UserError:
                pass
        # Any other fingerprint was OpenSlide's, which for DICOM hashes just the series' UID.
        return record.key == file_fingerprint(file_of(slide.path)) or self.could_be(slide, record)

    def _was_rewritten(self, slide: Slide, record: SlideRecord) -> bool:
        """The file was anonymised in place, so only the very same outline can vouch for it."""
        cached = self._cached_mask(slide, record)
        if cached is None or len(np.unique(np.packbits(cached, axis=1), axis=0)) < _TELLING_ROWS:
            return False
        mask = _first_mask(slide, record)
        return mask is not None and np.array_equal(cached, mask)

    def _cached_mask(self, slide: Slide, record: SlideRecord) -> Mask | None:
        mpp = record.mpp or slide.mpp
        folder = self._cache.use(record.key, mpp) if mpp else None
        return SlideCache(folder).store("tissue", 1).get()


def _was_misplaced(slide: Slide) -> bool:
    """Format 1 took scales from the levels' sizes. Where those are padded, its mask was askew."""
    sizes = slide.reader.level_sizes
    return not np.allclose(slide.downsamples, [downsample_of(sizes[0], s) for s in sizes], 0.01)


def _grid(slide: Slide, record: SlideRecord) -> tuple[Grid, float]:
    mpp = record.mpp or slide.require_mpp()
    return Grid.for_map(Box.of((slide.height, slide.width)).rect(mpp)), mpp


def _first_mask(slide: Slide, record: SlideRecord) -> Mask | None:
    """The mask as format 1 had it, at the record's pixel size. None if there can be none."""
    try:
        with Slide(slide.path, record.mpp) as scaled:
            return find_tissue(scaled, Grid.for_map(scaled.extent), 1).mask
    except UserError:
        return None
