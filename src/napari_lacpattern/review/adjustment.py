"""Fitting a head that adjusts a model: `logits = log p(model) + head(features)`.

It is fitted to the corrections and to *anchors*: uncorrected cells with the model's answer. Being
light, anchors give way where corrections look like them, and hold the rest where it was. Without
them, a single corrected class would flood the map.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_lacpattern.classes import Label
from napari_lacpattern.geometry import Box, Bytes, Floats, Grid, Mask
from napari_lacpattern.inference.analysis import Analysis, FeatureSource
from napari_lacpattern.inference.cells import State
from napari_lacpattern.inference.prediction import PRIOR_FLOOR, Prediction
from napari_lacpattern.models.kinds.head import Head, fit_head
from napari_lacpattern.models.network import softmax
from napari_lacpattern.progress import Progress
from napari_lacpattern.review.examples import Examples, sample
from napari_lacpattern.review.totals import count

PENALTY = 0.02
_ANCHORS_A_CLASS = 250
_ANCHOR_WEIGHT = 0.05
"""Of a class of anchors, where a class of corrections weighs 1. At 0.03 a stray stroke spreads
to a seventh of the class under it; at 0.15 a good one reaches only a third of its own."""
_RELEASED_FROM = 0.3
"""An anchor whose probabilities a trial fit moves this far is like a correction, and is dropped."""
_EVEN_MM2 = 0.007
"""Corrections of this area may change as much again, far from them."""


class Samples(NamedTuple):
    """Cells to fit to. Probabilities are by class id."""

    labels: Bytes
    seen: Floats
    corrected: Mask
    answers: Floats
    """The probabilities that an anchor holds."""
    prior: Floats
    """Those of the networks under the head."""
    areas: NDArray[np.float64]
    """The mm² of uncorrected tissue that an anchor stands for."""
    positions: Floats

    def log_prior(self, classes: tuple[Label, ...]) -> Floats:
        return np.asarray(np.log(self.prior[:, classes] + np.float32(PRIOR_FLOOR)))

    @classmethod
    def joined(cls, parts: Iterable[Samples]) -> Samples:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def sample_corrections(
    features: FeatureSource, grid: Grid, labels: Bytes, progress: Progress, slides: int = 1
) -> Examples | None:
    """One slide's part of the examples, where so many `slides` have corrections."""
    cells, blocks = max(100, 400 // slides), max(16, 48 // slides)
    return sample(
        features, grid, labels, cells_a_class=cells, blocks_a_class=blocks, progress=progress
    )


def gather(
    analysis: Analysis,
    features: FeatureSource,
    taught: Examples | None,
    untouched: Callable[[], Bytes],
    progress: Progress,
    *,
    holding: int,
    under: int,
    slides: int = 1,
) -> Samples | None:
    """Run the model under the corrections, and add anchors from the labels of `untouched`.

    Its first `holding` networks give the anchors' answers, and its first `under` the prior.
    """
    prediction = analysis.prediction
    if taught and (prediction.cells[*taught.cells.T] == State.WAITING).any():
        waiting = np.zeros(prediction.grid.shape, bool)
        waiting[*taught.cells.T] = prediction.cells[*taught.cells.T] == State.WAITING
        analysis.finish(progress, analysis.jobs_over(waiting))
    anchors = sample(
        features,
        prediction.grid,
        rest := untouched(),
        cells_a_class=max(50, _ANCHORS_A_CLASS // slides),
        blocks_a_class=max(4, 16 // slides),
        progress=progress,
    )
    if not (taught or anchors):
        return None
    examples = Examples.joined(part for part in (taught, anchors) if part)
    found = {first: _probabilities(prediction, examples, first) for first in {holding, under}}
    corrected = np.arange(len(examples)) < len(taught or ())
    areas = np.zeros(len(examples))
    if anchors:
        areas[~corrected] = anchors.areas(count(rest) * prediction.grid.cell_mm2)
    positions = ((examples.cells + 0.5) * prediction.grid.cell_um).astype(np.float32)
    answers, prior = found[holding], found[under]
    return Samples(examples.labels, examples.seen, corrected, answers, prior, areas, positions)


def fit(samples: Samples, known: Collection[Label], start: Head | None = None) -> Head:
    """A head for the `known` classes and the corrected ones, which goes on from `start`."""
    labels, seen, corrected, answers, *_ = samples
    classes = tuple(sorted({*known, *map(Label, labels[corrected])}))
    answers, anchored = answers[:, classes], ~corrected
    anchors = np.bincount(labels[anchored], minlength=len(Label)).clip(_ANCHORS_A_CLASS)
    targets = answers * np.float32(_ANCHOR_WEIGHT / anchors[labels, None])
    targets[corrected] = balanced(labels[corrected, None] == classes)
    log_prior = samples.log_prior(classes)
    if start := start and start.for_classes(classes):
        log_prior += start.logits_of(seen)
    fit_to = partial(fit_head, classes, seen, penalty=PENALTY, log_prior=log_prior)
    trial = softmax(fit_to(targets, iterations=12).logits_of(seen) + log_prior)
    targets[anchored & (np.abs(trial - answers).sum(axis=1) / 2 > _RELEASED_FROM)] = 0
    head = fit_to(targets)
    if start:
        return replace(start, weight=head.weight + start.weight, bias=head.bias + start.bias)
    return head


def restrained(head: Head, samples: Samples, overruled_mm2: float) -> Head:
    """The head, weakened until it changes no more tissue than the corrections can answer for.

    The first corrections are all errors of the model, and say little about where it is right. So
    the area that may follow them starts at next to nothing, and grows faster than theirs.
    """
    log_prior, logits = samples.log_prior(head.classes), head.logits_of(samples.seen)
    before = log_prior.argmax(axis=1)
    reach_mm2 = overruled_mm2 * (overruled_mm2 / _EVEN_MM2) ** 0.5
    reach_mm2 -= samples.areas.mean()  # About this much can change between the anchors, unseen.
    for trust in np.linspace(1, 0, 41, dtype=np.float32):
        if samples.areas[(log_prior + trust * logits).argmax(axis=1) != before].sum() <= reach_mm2:
            break
    return Head(head.classes, head.weight * trust, head.bias * trust)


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
