"""The one place that says which model maps a slide."""

from __future__ import annotations

from typing import TYPE_CHECKING

from napari_lacpattern.handover import ELSEWHERE
from napari_lacpattern.models.kinds.encoder import DEFAULT_ENCODER
from napari_lacpattern.models.loader import Loader
from napari_lacpattern.models.model import Model, ModelInfo
from napari_lacpattern.models.network import VoteCount
from napari_lacpattern.progress import Progress, silent

if TYPE_CHECKING:
    from napari_lacpattern.app.reviews import Reviews
    from napari_lacpattern.report.case import Case
    from napari_lacpattern.review.review import Review

NO_MODEL = ""
DEMO_MODEL = "<demo>"
LAST_CHOSEN = "model"
"""The workspace's setting for the model that a new slide gets in the window."""
TAUGHT = "taught"
"""The workspace's setting for the last cases that learned something."""


def model_for(
    loader: Loader,
    *candidates: Model | ModelInfo | str | None,
    votes: VoteCount | None = None,
    progress: Progress = silent,
) -> Model | None:
    """The first candidate that is not None: what the user named, the slide's own, the case's, or
    a default. A model that is remembered must still be the same, and nothing stands in for it."""
    chosen = next((candidate for candidate in candidates if candidate is not None), NO_MODEL)
    if isinstance(chosen, Model):
        return chosen
    if isinstance(chosen, ModelInfo):
        if chosen.source == NO_MODEL:  # It was only taught by examples.
            return None
        model = loader.again(chosen, progress)
        return model if votes in (None, chosen.votes) else loader.model(chosen.source, votes or 9)
    if chosen == DEMO_MODEL:
        from napari_lacpattern.demo import demo_model, is_demo_fitted  # It is slow to import.

        if not is_demo_fitted():
            loader.require_leave(DEFAULT_ENCODER)
        chosen = str(demo_model(progress=progress))
    return loader.model(chosen, votes or 9, progress) if chosen != NO_MODEL else None


def model_of_case(case: Case, reviews: Reviews, review: Review) -> ModelInfo | None:
    """What was chosen for drawn slides must not meet a real one unasked."""
    for member in case.members:
        info, other = case.workspace.model_of(member.key), reviews.summary(member)
        is_real = reviews.is_read(member) and not other.measures.synthetic
        if info and info.source == ELSEWHERE:
            continue
        if info and (review.slide.is_synthetic or is_real or not info.synthetic):
            return info
    return None
