"""Learning from a slide's corrections: adjusting its model or, if it has none, teaching one."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.files import replacing, require_free_folder
from napari_lacpattern.geometry import Bytes
from napari_lacpattern.inference.analysis import FeatureSource
from napari_lacpattern.inference.cells import LABEL_BITS, State
from napari_lacpattern.models.card import TrainingData
from napari_lacpattern.models.kinds.dense import DenseNetwork
from napari_lacpattern.models.kinds.encoder import DEFAULT_ENCODER
from napari_lacpattern.models.kinds.head import Head, fit_head
from napari_lacpattern.models.model import scant_classes
from napari_lacpattern.progress import Progress, silent
from napari_lacpattern.review import adjustment
from napari_lacpattern.review.examples import Examples
from napari_lacpattern.review.history import Edit
from napari_lacpattern.review.mapper import Lesson
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.totals import Totals, count

_NOTHING_TO_LEARN = "There is too little to learn from; correct or accept some tissue first"


def learn(review: Review, progress: Progress = silent, encoder: str | None = None) -> Edit:
    """Fit a head to the corrections and re-map what was mapped, as one step that can be undone.

    The features are the base's own if it has any, and otherwise those of `encoder`.
    """
    edit = fit_lesson(review, progress, encoder).edit(review.workspace.author)
    review.history.add(edit)
    return edit


def fit_lesson(review: Review, progress: Progress = silent, encoder: str | None = None) -> Lesson:
    """The slow part of `learn`. It changes nothing but the cache."""
    with threadpool_limits(1, "blas"):  # Its threads would only spin beside ours.
        return _fit(review, progress, encoder)


def _fit(review: Review, progress: Progress, encoder: str | None) -> Lesson:
    mapper = review.mapper
    labels = review.targets()
    if not labels.any():
        raise UserError(_NOTHING_TO_LEARN)
    base = mapper.base()
    if encoder is None and not (base and isinstance(base.networks[-1], DenseNetwork)):
        encoder = mapper.lesson.encoder_source if mapper.lesson else DEFAULT_ENCODER
    features = FeatureSource(review.slide, mapper.encoder(encoder), review.cache)
    taught = adjustment.sample_corrections(features, review.grid, labels, progress)
    if taught is None:
        raise UserError(_NOTHING_TO_LEARN)
    if base is None:
        head = _teach(taught)
    else:
        head = _adjust(review, features, taught, len(base.networks), progress)

    mapped = mapper.prediction.cells >= State.PROVISIONAL if mapper.prediction else labels > 0
    lattice = DenseNetwork(features.encoder, head).lattice
    scant = scant_classes(Totals(count(labels), review.grid.cell_mm2).areas_mm2, mapper.base_info)
    lesson = Lesson(base.info.digest if base else None, encoder, lattice, head, scant)
    # The new map is made in the cache first: the old one stays on show, and Cancel is safe.
    trial = mapper.trial(lesson)
    last = len(trial.model.networks) - 1
    trial.finish(progress, [job for job in trial.jobs_over(mapped) if job.network == last])
    return lesson


def save_model(review: Review, folder: Path) -> None:
    """Write the slide's model, with what it has learned, as a folder that stands on its own."""
    require_free_folder(folder)
    base, model, info = review.mapper.base(), review.mapper.model(), review.mapper.info
    if model is None or info is None or model is base:
        raise UserError("Nothing has been learned on this slide yet")
    head = model.networks[-1]
    assert isinstance(head, DenseNetwork)
    data = TrainingData(
        description="corrections on one slide",
        sources=[review.slide.fingerprint],
        outlines=info.outlines,
        scant=info.scant,
        synthetic=review.slide.is_synthetic,
    )
    with replacing(folder) as scratch:
        head.save(scratch, name=folder.name, recipe="learned", data=data, has_base=bool(base))
        if base:
            base.copy_to(scratch / "base")


def _teach(taught: Examples) -> Head:
    classes = tuple(map(Label, np.unique(taught.labels)))
    if len(classes) < 2:
        raise UserError("Paint examples of at least two classes, such as a pattern and non-tumour")
    targets = adjustment.balanced(taught.labels[:, None] == classes)
    return fit_head(classes, taught.seen, targets, penalty=adjustment.PENALTY)


def _adjust(
    review: Review, features: FeatureSource, taught: Examples, networks: int, progress: Progress
) -> Head:
    def untouched() -> Bytes:
        said = review.mapper.base_prediction().cells & LABEL_BITS
        return said * (review.tissue & (review.cells < State.DRAWN))

    analysis, base = review.mapper.analysis(), review.mapper.base_info
    assert analysis is not None and base is not None
    samples = adjustment.gather(
        analysis, features, taught, untouched, progress, holding=networks, under=networks
    )
    return adjustment.fit([samples], base.classes)
