"""Learning from corrections: `logits = log p(base) + head(features)`.

With no base the prior is flat, which is teaching from nothing.
"""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.files import replacing, require_free_folder
from napari_lacpattern.geometry import Box, Floats
from napari_lacpattern.inference.analysis import FeatureSource
from napari_lacpattern.inference.cells import LABEL_BITS, State
from napari_lacpattern.inference.prediction import PRIOR_FLOOR, Prediction
from napari_lacpattern.models.card import TrainingData
from napari_lacpattern.models.dense import DenseNetwork
from napari_lacpattern.models.encoder import DEFAULT_ENCODER
from napari_lacpattern.models.head import Head, fit_head
from napari_lacpattern.models.network import softmax
from napari_lacpattern.progress import Progress, silent
from napari_lacpattern.review.examples import Examples, sample
from napari_lacpattern.review.history import Edit
from napari_lacpattern.review.mapper import Lesson
from napari_lacpattern.review.review import Review

_PENALTY = 0.02
_ANCHORS_A_CLASS = 250
_ANCHOR_WEIGHT = 0.05
"""Of a class of anchors, where a class of corrections weighs 1. At 0.03 a stray stroke spreads
to a seventh of the class under it; at 0.15 a good one reaches only a third of its own."""
_RELEASED_FROM = 0.3
"""An anchor whose probabilities a trial fit moves this far is like a correction, and is dropped."""
_NOTHING_TO_LEARN = "There is too little to learn from; correct or accept some tissue first"


def learn(review: Review, progress: Progress = silent, encoder: str | None = None) -> Edit:
    """Fit a head to the corrections and re-map what was mapped, as one step that can be undone.

    The features are the base's own if it has any, and otherwise those of `encoder`.
    """
    with threadpool_limits(1, "blas"):  # Its threads would only spin beside ours.
        return _learn(review, progress, encoder)


def _learn(review: Review, progress: Progress, encoder: str | None) -> Edit:
    mapper = review.mapper
    labels = review.targets()
    if not labels.any():
        raise UserError(_NOTHING_TO_LEARN)
    base = mapper.base()
    if encoder is None and not (base and isinstance(base.networks[-1], DenseNetwork)):
        encoder = mapper.lesson.encoder_source if mapper.lesson else DEFAULT_ENCODER
    features = FeatureSource(review.slide, mapper.encoder(encoder), review.cache)
    taught = sample(
        features, review.grid, labels, cells_a_class=400, blocks_a_class=24, progress=progress
    )
    if taught is None:
        raise UserError(_NOTHING_TO_LEARN)
    if base is None:
        head = _teach(taught)
    else:
        head = _adjust(review, features, taught, len(base.networks), progress)

    mapped = mapper.prediction.cells >= State.PROVISIONAL if mapper.prediction else labels > 0
    lattice = DenseNetwork(features.encoder, head).lattice
    lesson = Lesson(base.info.digest if base else None, encoder, lattice, head)
    # The new map is made in the cache first: the old one stays on show, and Cancel is safe.
    trial = mapper.trial(lesson)
    head_jobs = [job for job in trial.jobs() if job.network == len(trial.model.networks) - 1]
    trial.finish(progress, [j for j in head_jobs if mapped[trial.cells_under(j).slices].any()])
    review.history.add(edit := lesson.edit(review.workspace.author))
    return edit


def save_model(review: Review, folder: Path) -> None:
    """Write the slide's model, with what it has learned, as a folder that stands on its own."""
    require_free_folder(folder)
    base, model = review.mapper.base(), review.mapper.model()
    if model is None or model is base:
        raise UserError("Nothing has been learned on this slide yet")
    head = model.networks[-1]
    assert isinstance(head, DenseNetwork)
    data = TrainingData(
        description="corrections on one slide",
        sources=[review.slide.fingerprint],
        outlines="territory",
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
    targets = _balanced(taught.labels[:, None] == classes)
    return fit_head(classes, taught.seen, targets, penalty=_PENALTY)


def _adjust(
    review: Review, features: FeatureSource, taught: Examples, networks: int, progress: Progress
) -> Head:
    """Fit to the corrections and to *anchors*: uncorrected cells with the base's answer.

    Being light, anchors give way where corrections look like them, and hold the rest of the slide
    where it was. Without them, a single corrected class would flood it.
    """
    prediction = _base_under(review, taught, progress)
    said = review.mapper.base_prediction().cells
    untouched = (said & LABEL_BITS) * (review.tissue & (review.cells < State.DRAWN))
    anchors = sample(
        features,
        review.grid,
        untouched,
        cells_a_class=_ANCHORS_A_CLASS,
        blocks_a_class=8,
        progress=progress,
    )
    examples = Examples.joined([taught, anchors]) if anchors else taught

    known = _probabilities(prediction, examples, networks)
    classes = tuple(sorted({*prediction.classes, *map(Label, taught.labels)}))
    prior = np.zeros((len(examples), len(classes)), np.float32)
    prior[:, [classes.index(label) for label in prediction.classes]] = known
    weight, anchored = _ANCHOR_WEIGHT / _ANCHORS_A_CLASS, slice(len(taught), None)
    targets = np.vstack([_balanced(taught.labels[:, None] == classes), prior[anchored] * weight])
    log_prior = np.log(prior + np.float32(PRIOR_FLOOR))
    fit = partial(fit_head, classes, examples.seen, penalty=_PENALTY, log_prior=log_prior)
    trial = softmax(fit(targets, iterations=12).logits_of(examples.seen) + log_prior)
    moved = np.abs(trial - prior).sum(axis=1) / 2
    targets[anchored][moved[anchored] > _RELEASED_FROM] = 0
    return fit(targets)


def _base_under(review: Review, taught: Examples, progress: Progress) -> Prediction:
    """The prediction, once it has an answer for every example."""
    analysis = review.mapper.analysis()
    assert analysis is not None
    prediction = analysis.prediction
    waiting = np.zeros(review.grid.shape, bool)
    waiting[*taught.cells.T] = prediction.cells[*taught.cells.T] == State.WAITING
    if waiting.any():
        jobs = [job for job in analysis.jobs() if waiting[analysis.cells_under(job).slices].any()]
        analysis.finish(progress, jobs)
    return prediction


def _probabilities(prediction: Prediction, examples: Examples, networks: int) -> Floats:
    found = np.zeros((len(examples), len(prediction.classes)), np.float32)
    for block in np.unique(examples.blocks, axis=0):
        here = (examples.blocks == block).all(axis=1)
        cells = examples.cells[here]
        box = Box(*cells.min(axis=0), *cells.max(axis=0) + 1)
        found[here] = prediction.probabilities(box, networks)[:, *(cells - box[:2]).T].T
    return found


def _balanced(members: np.ndarray) -> Floats:
    """Each class weighs 1 in all."""
    return np.asarray(members / np.maximum(members.sum(axis=0), 1), np.float32)
