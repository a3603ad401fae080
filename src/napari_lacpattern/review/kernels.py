"""Fitting by likeness: Gaussian-process classifiers, at their most likely function.

The settings were chosen as docs/learning.md says, on what `benchmarks.dabs` measures.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_lacpattern.classes import Label, has_patterns
from napari_lacpattern.geometry import Bytes, Floats
from napari_lacpattern.models.kinds.encoder import EncoderSettings
from napari_lacpattern.models.kinds.head import Head, fit_logistic, spread_of
from napari_lacpattern.models.kinds.likeness import Landmarks, Likeness, Looks, closeness
from napari_lacpattern.review.adjustment import Samples, balanced

_AXES, _COMPONENTS = 32, 96
_SHARES = (0.7, 0.3)
_STRONGEST_AXIS = 0.5
"""Its variance is at most this much of that of all the others."""
_SHARPNESS = 2.0
"""Likeness is exp(-this × distance²), where two cells' looks are √2 apart on average."""

# How much each term may add to a logit, as a prior variance or its root; likeness has 1.
_TREND_GAIN, _BIAS_GAIN = 0.7, 3.0
_DETAIL_VARIANCE, _PATTERN_DETAIL_VARIANCE = 0.4, 40.0
_NEARBY_VARIANCE = 1.5

_NEARBY_UM = 210
_LANDMARKS, _NEARBY_LANDMARKS = 160, 400


def fit_looks(seen: Floats, settings: EncoderSettings) -> Looks:
    """The axes along which the tissue differs from place to place, but not from a cell to those
    around it. Neighbours are mostly of one class, so this finds the classes' axes with no label.

    A transformer's features also tell a cell's position in its block, which is as smooth as any
    class. Its axes are therefore the principal components.
    """
    from scipy.linalg import eigh

    mean, spread = seen[:, 0].mean(axis=0), spread_of(seen[:, 0])
    own, grain = (seen[:, 0] - mean) / spread, (seen[:, 0] - seen[:, 1]) / spread
    if settings.is_transformer:
        grain[:] = 0
    basis = np.random.default_rng(0).standard_normal((len(mean), _COMPONENTS), np.float32)
    for _ in range(2):  # Towards the principal components, far sooner than by solving for them.
        basis = np.linalg.qr(own.T @ (own @ basis))[0]
    total, noise = ((x.T @ x / len(x)).astype(float) for x in (own @ basis, grain @ basis))
    noise += (noise.diagonal().mean() or 1) * np.eye(len(noise))  # No axis is free of it.
    ratios, axes = (found[..., -_AXES:] for found in eigh(total, noise))
    gains = np.ones_like(ratios) if settings.is_transformer else ratios.clip(0)
    # Among air spaces, glass against tissue would drown all that tells tissues apart.
    gains[-1] = min(gains[-1], _STRONGEST_AXIS * gains[:-1] @ ratios[:-1] / (ratios[-1] + 1e-12))
    axes *= np.sqrt(gains / (gains @ ratios + 1e-12))  # The looks have a mean square of 1.
    projection = (basis @ axes / spread[:, None]).astype(np.float32)
    return Looks(projection, np.array(_SHARES, np.float32), -mean @ projection)


class Variation(NamedTuple):
    """How some slides' tissue varies. No correction changes that."""

    looks: Looks
    mean: Floats
    spread: Floats

    @classmethod
    def of(cls, seen: Floats, settings: EncoderSettings) -> Variation:
        flat = seen.reshape(len(seen), -1)
        return cls(fit_looks(seen, settings), flat.mean(axis=0), spread_of(flat))


def teach(labels: Bytes, seen: Floats, tissue: Variation) -> Head:
    """A head from examples alone.

    It sums their likeness, a trend along the axes of their looks, and a trend in every feature.
    """
    classes, looks = tuple(map(Label, np.unique(labels))), tissue.looks
    points, scale = looks.of(seen), np.full(len(looks.offset), _SHARPNESS**0.5, np.float32)
    chosen, basis, to_weights = _landmarks(points * scale, _LANDMARKS)
    flat = seen.reshape(len(seen), -1)
    if has_patterns(classes):  # They differ in details that the axes miss, and are rare in tissue.
        centre, variance, bias_gain = flat.mean(axis=0), _PATTERN_DETAIL_VARIANCE, _BIAS_GAIN
    else:
        centre, variance, bias_gain = tissue.mean, _DETAIL_VARIANCE, 0.0
    gains = (variance / len(centre)) ** 0.5 / tissue.spread
    ones = np.ones((len(flat), 1), np.float32)
    terms = [basis, _TREND_GAIN * points, gains * (flat - centre), bias_gain * ones]
    table = fit_logistic(np.hstack(terms), balanced(labels[:, None] == classes), 0.5 / len(labels))
    alike, trend, detail, (bias,) = np.split(table, np.cumsum([t.shape[1] for t in terms[:-1]]))
    trend, detail = _TREND_GAIN * trend, gains[:, None] * detail
    weight = looks.shares[:, None, None] * (looks.projection @ trend)
    return Head(
        classes,
        weight + detail.reshape(weight.shape),
        bias_gain * bias + looks.offset @ trend - centre @ detail,
        Likeness(looks, Landmarks(points[chosen], scale, to_weights @ alike)),
    )


def with_nearby(head: Head, slides: Mapping[str, Samples], looks: Looks) -> Head:
    """Add what is left to learn of each correction, for tissue that is both like it and near it."""
    per_axis = [_SHARPNESS**0.5] * len(looks.offset) + [1 / _NEARBY_UM] * 2
    nearby, scale, gain = {}, np.array(per_axis, np.float32), _NEARBY_VARIANCE**0.5
    for slide, samples in slides.items():
        if (own := samples.corrected).any():
            seen, targets = samples.seen[own], samples.labels[own, None] == head.classes
            points = np.hstack([looks.of(seen), samples.positions[own]])
            chosen, basis, to_weights = _landmarks(points * scale, _NEARBY_LANDMARKS)
            so_far = samples.log_prior(head.classes)[own] + head.logits_of(seen)
            table = fit_logistic(gain * basis, targets, 0.5 / len(targets), so_far)
            nearby[slide] = Landmarks(points[chosen], scale, gain * to_weights @ table)
    return replace(head, likeness=Likeness(looks, nearby=nearby))


def _landmarks(points: Floats, most: int) -> tuple[list[int], Floats, Floats]:
    """Choose points to stand for all, each time the one that the others explain worst.

    This is a pivoted Cholesky factor of the kernel. It returns their indices, the factor
    (points, landmarks), and the matrix that turns weights of the factor into theirs.
    """
    from scipy.linalg import solve_triangular

    factor = np.zeros((most, len(points)), np.float32)
    unexplained = np.ones(len(points), np.float32)
    chosen: list[int] = []
    while len(chosen) < most and unexplained.max() > 0.05:
        done, worst = len(chosen), int(unexplained.argmax())
        row = closeness(points[worst : worst + 1], points)[0] - factor[:done, worst] @ factor[:done]
        factor[done] = row / np.sqrt(unexplained[worst])
        unexplained -= factor[done] ** 2
        chosen.append(worst)
    factor = factor[: len(chosen)]
    return chosen, factor.T, solve_triangular(factor[:, chosen], np.eye(len(chosen), dtype="f"))
