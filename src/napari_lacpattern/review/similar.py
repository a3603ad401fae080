"""Finding tissue across a case that looks like a selection, or that a lesson would change."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Box, Floats, Patch
from napari_lacpattern.inference.analysis import FeatureSource
from napari_lacpattern.inference.cells import LABEL_BITS, State
from napari_lacpattern.models.kinds.encoder import Encoder
from napari_lacpattern.models.kinds.head import spread_of
from napari_lacpattern.progress import Progress, silent
from napari_lacpattern.review.examples import sample
from napari_lacpattern.review.field_index import field_index
from napari_lacpattern.review.learning import choose_encoder
from napari_lacpattern.review.mapper import Lesson
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.totals import classes_in

LEAST_CHANGE_MM2 = 0.01


class SimilarField(NamedTuple):
    review: Review
    box: Box
    """On the grid of its review."""
    score: float
    """From -1 to 1: the cosine of its features and the selection's, about the case's mean."""


def similar_fields(
    review: Review,
    patch: Patch,
    others: Sequence[Review],
    count: int = 24,
    progress: Progress = silent,
) -> list[SimilarField]:
    """The fields of `review` and `others` that look most like the patch, best first.

    None overlaps the patch or another. The first search of a slide needs all its features.
    """
    mapper = review.mapper
    if lesson := mapper.lesson:
        encoder = mapper.encoder(lesson.encoder_source, lesson.view)
    else:
        taught = classes_in(review.targets()) or list(Label)
        encoder = mapper.encoder(*choose_encoder(mapper.base(), None, taught))
    wanted = _look_of(review, patch, encoder, progress)
    by_slide = {other.slide.fingerprint: other for other in others}
    by_slide.pop(review.slide.fingerprint, None)
    indexed = [
        (each, field_index(each, encoder, progress)) for each in (review, *by_slide.values())
    ]
    indexed = [(each, index) for each, index in indexed if len(index)]
    if not indexed:
        return []
    owners = [each for each, index in indexed for _ in index]
    fields = np.concatenate([index for _, index in indexed])
    looks = fields[:, 4:]
    mean, spread = looks.mean(axis=0), spread_of(looks)
    looks -= mean
    looks /= spread
    wanted = (wanted - mean) / spread
    scores = looks @ wanted / (np.linalg.norm(looks, axis=1) * np.linalg.norm(wanted) + 1e-9)
    found: list[SimilarField] = []
    for best in np.argsort(-scores, kind="stable"):
        if len(found) >= count:
            break
        box = Box(*map(int, fields[best, :4]))
        if owners[best] is not review or not _overlaps(patch, box):
            found.append(SimilarField(owners[best], box, float(scores[best])))
    return found


def changes(review: Review, lesson: Lesson, label: Label) -> tuple[Patch, int]:
    """The uncorrected areas that a prepared lesson would change to `label`, and their number."""
    then = review.mapper.trial(lesson).prediction.cells
    given = Patch.trimmed(review.grid.box, then & LABEL_BITS == label.value)
    now = review.cells[given.box.slices]
    said = (now >= State.PROVISIONAL) & (now < State.DRAWN)
    if not (changed := given.where(said & (now & LABEL_BITS != label.value))):
        return changed, 0
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(changed.mask.view(np.uint8))
    large = stats[:, cv2.CC_STAT_AREA] * review.grid.cell_mm2 >= LEAST_CHANGE_MM2
    large[0] = False
    return changed.where(large[np.asarray(pieces, np.int32)]), int(large.sum())


def _overlaps(patch: Patch, box: Box) -> bool:
    return bool(patch.mask[box.clipped(patch.box).within(patch.box)].any())


def _look_of(review: Review, patch: Patch, encoder: Encoder, progress: Progress) -> Floats:
    """The mean features of the patch's tissue."""
    selected = np.zeros(review.grid.shape, np.uint8)
    selected[patch.box.slices] = patch.mask & review.tissue[patch.box.slices]
    if not selected.any():
        raise UserError("Select some tissue first")
    # A patch that is smaller than the encoder's cells must still hold the centre of one.
    reach = 1 + int(encoder.settings.cell_px * encoder.settings.mpp / review.grid.cell_um)
    around = patch.box.grown(reach).clipped(review.grid.box).slices
    selected[around] = cv2.dilate(selected[around], np.ones((reach | 1,) * 2, np.uint8))
    features = FeatureSource(review.slide, encoder, review.cache)
    examples = sample(
        features, review.grid, selected, cells_a_class=400, blocks_a_class=16, progress=progress
    )
    if examples is None:
        raise UserError("Select some more tissue")
    return np.asarray(examples.seen[:, 0].mean(axis=0))
