"""Estimates, intervals and the stopping rule.

`counts[..., mapped, answered]` is a number of points, and `areas[..., mapped]` is that of a class
of the map. Both are by class id. Leading axes are separate checks, so thousands are done at once.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_lacpattern.classes import HIGH_GRADE, PATTERNS, Label
from napari_lacpattern.report.rules import HIGH_GRADE_PERCENT

Array = NDArray[Any]

LEVEL = 0.95
SETTLING_LEVEL = 0.99
"""The reader sees the result after every answer, and so has many chances to stop on a fluke."""
FEWEST_POINTS = 30
ENOUGH_POINTS = 200

# Both were chosen on the benchmark's maps of seed 1000, which the manual does not report.
_CONTRARY_POINTS = 0.5
_UNSEEN_POINTS = 0.02
_TINY = 1e-9


class Interval(NamedTuple):
    percent: Array
    low: Array
    high: Array


def share(
    counts: Array,
    areas: Array,
    part: Collection[Label],
    whole: Collection[Label] = PATTERNS,
    level: float = LEVEL,
) -> Interval:
    """The area of `part` in that of `whole`. A class with no answer yet is taken as mapped."""
    kinds = np.eye(3)[[0 if label in part else 1 if label in whole else 2 for label in Label]]
    return ratio(counts @ kinds, areas, kinds, level)


def ratio(tallies: Array, areas: Array, presumed: Array, level: float = LEVEL) -> Interval:
    """The area of hits in that of hits and misses. `tallies[..., stratum]` is those and the rest.

    The estimate is the stratified one of Olofsson et al. (2014). Their interval has no width when
    all points agree with the map, as a few dozen often do. So, as in Clopper and Pearson's, each
    bound supposes a contrary point as well, which lies where it would count most.
    """
    points = tallies.sum(axis=-1, keepdims=True)
    rates = np.where(points > 0, tallies / np.maximum(points, 1), presumed)
    weights = areas / areas.sum(axis=-1, keepdims=True)
    percent = 100 * _hits_and_whole(rates, weights)[0]
    low, high = (100 * _bound(rates, points, weights, is_high, level) for is_high in (False, True))
    return Interval(percent, np.minimum(low, percent), np.maximum(high, percent))


def grades(counts: Array, areas: Array, level: float = LEVEL) -> Array:
    """Whether the answers allow each of the grades 1, 2 and 3, along the last axis."""
    high_grade = share(counts, areas, HIGH_GRADE, level=level)
    leads = [
        share(counts, areas, [Label.LEPIDIC], [Label.LEPIDIC, *rival], level)
        for rival in ([Label.ACINAR, Label.CRIBRIFORM], [Label.PAPILLARY])
    ]
    may_be_low = high_grade.low < HIGH_GRADE_PERCENT
    allowed = [
        may_be_low & np.all([lead.high >= 50 for lead in leads], axis=0),
        may_be_low & np.any([lead.low <= 50 for lead in leads], axis=0),
        high_grade.high >= HIGH_GRADE_PERCENT,
    ]
    return np.stack(allowed, axis=-1)


def settled_grade(counts: Array, areas: Array) -> Array:
    """Zero for as long as it is open."""
    allowed = grades(counts, areas, SETTLING_LEVEL)
    is_settled = (allowed.sum(axis=-1) == 1) & (counts.sum(axis=(-1, -2)) >= FEWEST_POINTS)
    return np.asarray(is_settled * (allowed.argmax(axis=-1) + 1))


def proportion(hits: Array, weights: Array) -> Interval:
    """Of weighted points, with Clopper and Pearson's interval for Kish's effective number."""
    size = weights.sum() ** 2 / np.square(weights).sum()
    rate = weights[hits].sum() / weights.sum()
    found, missed, tail = max(size * rate, _TINY), max(size * (1 - rate), _TINY), (1 - LEVEL) / 2
    low = _beta_quantile(found, missed + 1, tail)
    return Interval(100 * rate, 100 * low, 100 * _beta_quantile(found + 1, missed, 1 - tail))


def _hits_and_whole(rates: Array, weights: Array) -> tuple[Array, Array]:
    hits, misses = ((weights * rates[..., kind]).sum(axis=-1) for kind in (0, 1))
    whole = np.maximum(hits + misses, _TINY)
    return hits / whole, whole


def _bound(rates: Array, points: Array, weights: Array, is_high: bool, level: float) -> Array:
    contrary = np.eye(3)[0 if is_high else 1]
    points = np.maximum(points, 0.5)
    sway = (weights / points[..., 0]) ** 2 * (1 - rates @ contrary)
    added = _CONTRARY_POINTS * (sway / np.maximum(sway.sum(-1, keepdims=True), _TINY**2))[..., None]
    tallies, points = rates * points + added * contrary, points + added
    mean, whole = _hits_and_whole(tallies / points, weights)

    # The variance of a ratio, by the delta method. A few equal answers do not show a pure class.
    spread = (tallies + _UNSEEN_POINTS) / (points + 3 * _UNSEEN_POINTS)
    pull = np.stack([1 - mean, -mean, 0 * mean], axis=-1)[..., None, :]
    within = (spread * pull**2).sum(axis=-1) - (spread * pull).sum(axis=-1) ** 2
    variance = (weights**2 * within / points[..., 0]).sum(axis=-1) / whole**2

    mean = mean.clip(_TINY, 1 - _TINY)
    size = np.maximum(mean * (1 - mean) / np.maximum(variance, _TINY**2) - 1, 0.5)
    tail = (1 + level) / 2 if is_high else (1 - level) / 2
    return np.asarray(_beta_quantile(mean * size, (1 - mean) * size, tail))


def _beta_quantile(a: Any, b: Any, share: float) -> Any:
    from scipy.special import betaincinv  # Every command imports this module, and few need scipy.

    return betaincinv(a, b, share)
