"""The shares that unfinished maps are heading for. They are only ever shown, never reported."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from napari_lacpattern.classes import PATTERNS, Label
from napari_lacpattern.geometry import Bytes
from napari_lacpattern.inference.cells import LABEL_BITS, State
from napari_lacpattern.inference.sampling import hilbert_path

if TYPE_CHECKING:
    from napari_lacpattern.report.measures import SlideMeasures

_POINTS_A_SIDE = 256  # The map is looked at only there, as this follows every change to it.
_ERRORS = 2.5  # Standard errors on each side. Six patterns have to lie within their ranges at once.
_VOTING = 0.02  # The allowance for what further votes do to a share.


class Outlook(NamedTuple):
    """What a slide's tissue that is not yet analysed is expected to hold, by `PATTERNS`."""

    areas_mm2: tuple[float, ...]
    covariance: tuple[tuple[float, ...], ...]


class Share(NamedTuple):
    """A pattern's part of the tumour, in percent."""

    percent: float
    low: float
    high: float


class Estimate(NamedTuple):
    shares: dict[Label, Share]
    coverage: float
    """The part of the tissue that has a class."""


def outlook(cells: Bytes, said: Bytes, block_cells: float, waiting_mm2: float) -> Outlook | None:
    """Take what waits in `cells` to be like the nearest block that the model has `said` most of.

    So a place that was looked at for long speaks only for its surroundings, and a correction only
    for itself. None if there is no such block.
    """
    each = min(8, max(2, int(_POINTS_A_SIDE * block_cells / max(cells.shape))))  # Along a block.
    rows, columns = (
        (np.arange(0.5, side / block_cells * each) * block_cells / each)
        .astype(int)
        .clip(0, side - 1)
        for side in cells.shape
    )
    cells, said = (plane[np.ix_(rows, columns)] for plane in (cells, said))
    shape = -(-len(rows) // each), -(-len(columns) // each)
    row, column = np.nonzero(cells)
    blocks, size = row // each * shape[1] + column // each, shape[0] * shape[1]
    labels = np.bincount(blocks * 16 + (said[row, column] & LABEL_BITS), minlength=size * 16)
    labels = labels.reshape(size, 16)
    labelled = labels[:, 1:].sum(axis=1)
    is_sampled = labelled > labels[:, 0]
    if not is_sampled.any():
        return None

    unsampled = (~is_sampled).reshape(shape).view(np.uint8)
    _, zones = cv2.distanceTransformWithLabels(
        unsampled, cv2.DIST_L2, cv2.DIST_MASK_5, labelType=cv2.DIST_LABEL_PIXEL
    )
    zone = np.asarray(zones, np.intp).ravel()
    sampled = (path := hilbert_path(shape))[is_sampled[path]]
    waiting = np.bincount(zone[blocks], cells[row, column] == State.WAITING)[zone[sampled]]
    stands_for = waiting * (waiting_mm2 / max(1, waiting.sum()))
    shares = labels[sampled][:, list(PATTERNS)] / labelled[sampled, None]

    # Neighbours along the curve tell how much a block may differ from those that it stands for.
    steps = np.diff(shares, axis=0)
    weights = (stands_for[1:] ** 2 + stands_for[:-1] ** 2) / 4
    covariance = steps.T @ (steps * weights[:, None])
    # Any pattern may lie unseen between the blocks.
    unseen = (stands_for**2).sum() / max(stands_for.sum(), 1e-9)
    covariance += np.eye(len(PATTERNS)) * (unseen / 2) ** 2
    return Outlook(tuple((stands_for @ shares).tolist()), tuple(map(tuple, covariance.tolist())))


def estimate(slides: Iterable[SlideMeasures]) -> Estimate | None:
    """Pool the included slides. None once their maps are final, and while no tumour is found."""
    areas, covariance = np.zeros(len(PATTERNS)), np.zeros((len(PATTERNS),) * 2)
    tissue = waiting = unsampled = provisional = unread = 0.0
    for slide in {slide.fingerprint or slide.name: slide for slide in slides}.values():
        if not slide.included:
            continue
        areas += [slide.areas_mm2.get(pattern, 0) for pattern in PATTERNS]
        tissue, waiting = tissue + slide.tissue_mm2, waiting + slide.not_analysed_mm2
        provisional, unread = provisional + slide.provisional_mm2, unread + slide.unread_mm2
        if slide.outlook:
            areas += slide.outlook.areas_mm2
            covariance += slide.outlook.covariance
        else:
            unsampled += slide.not_analysed_mm2
    if not (waiting or provisional) or not (tumour := areas.sum()):
        return None

    shares = areas / tumour
    slopes = (np.eye(len(PATTERNS)) - shares[:, None]) / tumour
    errors = np.sqrt(np.maximum(((slopes @ covariance) * slopes).sum(axis=1), 0))
    reach = _ERRORS * errors + _VOTING * (waiting + provisional) / tissue
    # A slide of which nothing is known may be all of one pattern.
    known = tumour / (tumour + unsampled)
    low = (shares - reach).clip(0, 1) * known
    high = (shares + reach).clip(0, 1) * known + 1 - known
    ranges = (100 * np.column_stack([shares, low, high])).tolist()
    return Estimate(
        {pattern: Share(*row) for pattern, row in zip(PATTERNS, ranges, strict=True)},
        max(0, 1 - (waiting + unread) / tissue),
    )
