"""Re-running an area more thoroughly, or with another model, as a proposal."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Bytes, Patch
from napari_lacpattern.inference.analysis import Analysis
from napari_lacpattern.inference.cache import SlideCache
from napari_lacpattern.inference.cells import LABEL_BITS, State
from napari_lacpattern.inference.prediction import Prediction
from napari_lacpattern.models.model import Model
from napari_lacpattern.progress import Progress, silent
from napari_lacpattern.review.review import Review


@dataclass(frozen=True, eq=False)
class Proposal:
    """Labels over the patch's box, which count for nothing until they are accepted."""

    by: str
    patch: Patch
    labels: Bytes

    def changed_share(self, review: Review) -> float:
        return float((self.labels != review.labels(self.patch.box))[self.patch.mask].mean())

    def accept(self, review: Review) -> bool:
        # What was drawn while the proposal was on show stays as drawn, too.
        patch = Patch(self.patch.box, self.patch.mask & (review.corrections(self.patch.box) == 0))
        return review.correct(f"Accept {self.by}", patch, self.labels, State.ACCEPTED)


def second_look(
    review: Review, patch: Patch, other: Model | None = None, progress: Progress = silent
) -> Proposal:
    """The uncorrected tissue of `patch` by `other`, or by the slide's model in all orientations."""
    model = other or review.mapper.model()
    if model is None:
        raise UserError("There is no model to look again with")
    if other:
        review.mapper.require_fitting(other)
    patch = patch.where(review.tissue[patch.box.slices] & (review.corrections(patch.box) == 0))
    if not patch:
        raise UserError("The selection has no uncorrected tissue")
    area = np.zeros(review.grid.shape, bool)
    area[patch.box.slices] = patch.mask
    prediction = Prediction(model.info, review.grid, review.tissue, SlideCache(), only=area)
    analysis = Analysis(review.slide, model, prediction, orientations=1 if other else 8)
    analysis.finish(progress)
    if analysis.errors:
        raise UserError(analysis.errors[0])
    labels = (prediction.cells[patch.box.slices] & LABEL_BITS) * patch.mask
    return Proposal(model.name if other else "eight orientations", patch, labels)
