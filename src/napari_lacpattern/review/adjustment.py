"""Fitting a head that adjusts a model: `logits = log p(model) + head(features)`.

It is fitted to the corrections and to *anchors*: uncorrected cells with the model's answer. Being
light, anchors give way where corrections look like them, and hold the rest where it was. Without
them, a single corrected class would flood the map.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from napari_lacpattern.classes import Label
from napari_lacpattern.geometry import Box, Bytes, Floats, Grid, Mask
from napari_lacpattern.inference.analysis import Analysis, FeatureSource
from napari_lacpattern.inference.cells import State
from napari_lacpattern.inference.prediction import PRIOR_FLOOR, Prediction
from napari_lacpattern.models.kinds.head import Head, fit_head
from napari_lacpattern.models.network import softmax
from napari_lacpattern.progress import Progress
from napari_lacpattern.review.examples import Examples, sample

PENALTY = 0.02
_ANCHORS_A_CLASS = 250
_ANCHOR_WEIGHT = 0.05
"""Of a class of anchors, where a class of corrections weighs 1. At 0.03 a stray stroke spreads
to a seventh of the class under it; at 0.15 a good one reaches only a third of its own."""
_RELEASED_FROM = 0.3
"""An anchor whose probabilities a trial fit moves this far is like a correction, and is dropped."""


class Samples(NamedTuple):
    """Cells to fit to. Probabilities are by class id."""

    labels: Bytes
    seen: Floats
    corrected: Mask
    answers: Floats
    """The probabilities that an anchor holds."""
    prior: Floats
    """Those of the networks under the head."""


def sample_corrections(
    features: FeatureSource, grid: Grid, labels: Bytes, progress: Progress
) -> Examples | None:
    return sample(features, grid, labels, cells_a_class=400, blocks_a_class=24, progress=progress)


def gather(
    analysis: Analysis,
    features: FeatureSource,
    taught: Examples,
    untouched: Callable[[], Bytes],
    progress: Progress,
    *,
    holding: int,
    under: int,
) -> Samples:
    """Run the model under the corrections, and add anchors from the labels of `untouched`.

    Its first `holding` networks give the anchors' answers, and its first `under` the prior.
    """
    prediction = analysis.prediction
    waiting = np.zeros(prediction.grid.shape, bool)
    waiting[*taught.cells.T] = prediction.cells[*taught.cells.T] == State.WAITING
    if waiting.any():
        analysis.finish(progress, analysis.jobs_over(waiting))
    anchors = sample(
        features,
        prediction.grid,
        untouched(),
        cells_a_class=_ANCHORS_A_CLASS,
        blocks_a_class=8,
        progress=progress,
    )
    examples = Examples.joined([taught, anchors]) if anchors else taught
    found = {count: _probabilities(prediction, examples, count) for count in {holding, under}}
    corrected = np.arange(len(examples)) < len(taught)
    return Samples(examples.labels, examples.seen, corrected, found[holding], found[under])


def fit(parts: Sequence[Samples], known: Collection[Label], start: Head | None = None) -> Head:
    """A head for the `known` classes and the corrected ones, which goes on from `start`."""
    labels, seen, corrected, answers, prior = map(np.concatenate, zip(*parts, strict=True))
    classes = tuple(sorted({*known, *map(Label, labels[corrected])}))
    answers, anchored = answers[:, classes], ~corrected
    anchors = np.bincount(labels[anchored], minlength=len(Label)).clip(_ANCHORS_A_CLASS)
    targets = answers * np.float32(_ANCHOR_WEIGHT / anchors[labels, None])
    targets[corrected] = balanced(labels[corrected, None] == classes)
    log_prior = np.log(prior[:, classes] + np.float32(PRIOR_FLOOR))
    if start := start and start.for_classes(classes):
        log_prior += start.logits_of(seen)
    fit_to = partial(fit_head, classes, seen, penalty=PENALTY, log_prior=log_prior)
    trial = softmax(fit_to(targets, iterations=12).logits_of(seen) + log_prior)
    targets[anchored & (np.abs(trial - answers).sum(axis=1) / 2 > _RELEASED_FROM)] = 0
    head = fit_to(targets)
    return Head(classes, head.weight + start.weight, head.bias + start.bias) if start else head


def balanced(members: np.ndarray) -> Floats:
    """Each class weighs 1 in all."""
    return np.asarray(members / np.maximum(members.sum(axis=0), 1), np.float32)


def _probabilities(prediction: Prediction, examples: Examples, networks: int) -> Floats:
    found = np.zeros((len(examples), len(Label)), np.float32)
    for block in np.unique(examples.blocks, axis=0):
        here = (examples.blocks == block).all(axis=1)
        cells = examples.cells[here]
        box = Box(*cells.min(axis=0), *cells.max(axis=0) + 1)
        planes = prediction.probabilities(box, networks)
        found[np.ix_(here, prediction.classes)] = planes[:, *(cells - box[:2]).T].T
    return found
