"""Where the points are drawn, and in what order the points are asked."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from napari_lacpattern.classes import HIGH_GRADE, PATTERNS, Label
from napari_lacpattern.geometry import Mask
from napari_lacpattern.report.spot_check.statistics import Array

MAX_POINTS = 1200
CANDIDATES = 4096
_GOLDEN = (5**0.5 - 1) / 2
_SHUFFLED = 10
_POINTS_A_SLIDE = 10
_LONGEST_ROUND = 60

_SPREAD = (
    dict.fromkeys(Label, 0.4)
    | dict.fromkeys(PATTERNS, 0.35)
    | dict.fromkeys(HIGH_GRADE, 0.45)
    | dict.fromkeys([Label.NON_TUMOUR, Label.EXCLUDED], 0.22)
)
"""How far an answer in each class is expected to pull the high-grade share, near 20%. A poor guess
costs precision, but biases nothing."""


def allocate(areas: Array, rng: Generator, count: int = MAX_POINTS) -> Array:
    """The class of each point. However many are answered, they are near Neyman's allocation.

    It never depends on the answers, which would bias the estimate.
    """
    had = np.arange(count)
    # What one more point takes off the variance. A speck of a class need not have its first.
    gain = np.square(areas * [_SPREAD[label] for label in Label])[:, None]
    gain = gain / ((had + 0.05) * (had + 1))
    classes = np.argsort(-gain, axis=None, kind="stable")[:count] // count
    # Otherwise a point's place in the order would tell its class.
    return np.asarray(rng.permuted(classes.reshape(-1, _SHUFFLED), axis=1).ravel())


def candidates(cells: Mask, rng: Generator) -> tuple[Array, Array]:
    """Rows and columns of random cells, along a Z-shaped curve, which keeps neighbours together."""
    rows, columns = np.divmod(rng.choice(np.flatnonzero(cells), CANDIDATES), cells.shape[1])
    along = sum((((rows >> bit) & 1) * 2 + ((columns >> bit) & 1)) << 2 * bit for bit in range(16))
    order = np.argsort(along)
    return rows[order], columns[order]


def places(classes: Array, rng: Generator) -> Array:
    """How far along its class each point lies, from 0 to 1.

    Each is equally likely anywhere. But a map errs in clumps, so together they are spread out:
    from a random start, steps of the golden ratio leave no large gap, wherever the reader stops.
    """
    turns = (classes[:, None] == np.arange(len(Label))).cumsum(axis=0)
    turn = turns[np.arange(len(classes)), classes]
    return np.asarray((rng.random(len(Label))[classes] + turn * _GOLDEN) % 1)


def round_size(slides: int) -> int:
    """Of a check that is asked slide by slide. Only whole rounds are a fair sample of the case."""
    return 1 if slides == 1 else min(_POINTS_A_SLIDE * slides, _LONGEST_ROUND)


def by_slide(slides: Array, size: int) -> Array:
    """An order of the points in which each round goes through the slides, the next one back."""
    rounds = np.arange(len(slides)) // size
    return np.asarray(np.lexsort((np.where(rounds % 2, -slides, slides), rounds)))
