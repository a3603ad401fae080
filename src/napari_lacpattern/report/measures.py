"""What one slide brings to a report."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, Field

from napari_lacpattern.classes import ClassName, Label
from napari_lacpattern.inference.cells import BY_A_PERSON, State
from napari_lacpattern.models.card import Outlines
from napari_lacpattern.report.estimate import Outlook, outlook
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.seen import REVIEWED_SHARE
from napari_lacpattern.review.totals import Totals, count

SlideState = Literal[
    "not analysed", "provisional", "analysed", "corrected", "reviewed", "missing", "failed"
]


class SlideMeasures(BaseModel, frozen=True):
    name: str
    fingerprint: str = ""
    included: bool = True
    state: SlideState
    problem: str | None = None
    left_out: tuple[str, ...] = ()
    """What its file holds that is not read, such as other focal planes."""
    synthetic: bool = False
    mpp: float | None = None
    tissue_mm2: float = 0
    areas_mm2: dict[ClassName, float] = {}
    model_areas_mm2: dict[ClassName, float] = {}
    """By the base model alone: without corrections, and without what was learned from them."""
    corrected_mm2: float = 0
    seen: float | None = None
    """The share of its tumour that the reader has had on screen. None if they never opened it."""
    not_analysed_mm2: float = 0
    provisional_mm2: float = 0
    unread_mm2: float = 0
    model: str | None = None
    model_hash: str | None = None
    outlines: Outlines | None = None
    """What the model's areas take in."""
    model_lacks: tuple[ClassName, ...] = ()
    """Patterns that cannot appear in the part of the map that is the model's."""
    edits: tuple[str, ...] = ()
    """Ids of the edits in force, apart from pins."""
    outlook: Outlook | None = Field(default=None, exclude=True, repr=False)
    """For `estimate`, while part of the tissue waits. It is never written out."""


def measure(
    review: Review, *, with_model_areas: bool = True, with_outlook: bool = False
) -> SlideMeasures:
    totals, prediction, edits = review.totals, review.mapper.prediction, review.history.edits
    corrected = totals.mm2(*BY_A_PERSON)
    unfinished = totals.mm2(State.WAITING, State.UNREAD, State.PROVISIONAL)
    seen = review.seen.share(review.cells) if review.seen.standpoint or corrected else None
    state: SlideState = "corrected" if corrected else "analysed"
    if (seen or 0) >= REVIEWED_SHARE:
        state = "reviewed"
    if unfinished:
        state = "provisional" if totals.coverage else "not analysed"
    said: dict[Label, float] = {}
    lacks: list[Label] = []
    if review.mapper.base_info and with_model_areas:
        cells = review.mapper.base_prediction().cells * review.tissue
        said = Totals(count(cells), totals.cell_mm2).areas_mm2
    if prediction and totals.mm2(State.PROVISIONAL, State.FINAL):
        lacks = list(prediction.model.lacks)
    expected = None
    if with_outlook and prediction and (waiting := totals.mm2(State.WAITING)):
        base = prediction.model.lattices[0]
        block_cells = base.block * base.cell_um / review.grid.cell_um
        expected = outlook(review.cells, prediction.cells, block_cells, waiting)
    return SlideMeasures(
        name=review.slide.path.name,
        fingerprint=review.slide.fingerprint,
        state=state if totals.tissue_mm2 else "failed",
        problem=None if totals.tissue_mm2 else "no tissue was found on it",
        left_out=review.slide.left_out,
        synthetic=review.slide.is_synthetic,
        mpp=review.slide.mpp,
        tissue_mm2=totals.tissue_mm2,
        areas_mm2=totals.areas_mm2,
        model_areas_mm2=said,
        corrected_mm2=corrected,
        seen=seen,
        not_analysed_mm2=totals.mm2(State.WAITING),
        provisional_mm2=totals.mm2(State.PROVISIONAL),
        unread_mm2=totals.mm2(State.UNREAD),
        model=prediction.model.title if prediction else None,
        model_hash=prediction.model.digest if prediction else None,
        outlines=prediction.model.outlines if prediction else None,
        model_lacks=tuple(lacks),
        edits=tuple(edit.id for edit in edits if edit.target != "pins"),
        outlook=expected,
    )
