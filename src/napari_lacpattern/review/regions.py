"""Connected regions of the map, and what the model thinks of them."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from napari_lacpattern.classes import TUMOUR_CLASSES, Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Box, Bytes, Floats, Patch, Point
from napari_lacpattern.inference.cells import LABEL_BITS, State
from napari_lacpattern.inference.prediction import most_likely
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.totals import count

_TILE = 256
_MAX_FOCI = 200
_NEIGHBOURS_UM = 96  # The widest band of stroma within a cluster of glands.


class Focus(NamedTuple):
    patch: Patch
    mm2: float


def region_at(review: Review, point: Point) -> Patch | None:
    """The connected tissue that shows the same class as `point`, or like it has none.

    On a map of glands and papillae, it is the cluster of those that lie near one another.
    """
    cell = review.grid.box_at(point)
    if cell.is_empty or not (value := review.cells[cell.top, cell.left]):
        return None
    label = Label(value & LABEL_BITS)
    alike = (np.arange(256) & LABEL_BITS == label.value).astype(np.uint8)
    alike[State.GLASS] = 0
    members = np.asarray(cv2.LUT(review.cells, alike), np.uint8)
    marked = _joined(review, members, label)
    *_, (left, top, width, height) = cv2.floodFill(marked, None, (cell.left, cell.top), [2])
    box = Box.of((height, width), top, left)
    return Patch.trimmed(box, (marked[box.slices] == 2) & (members[box.slices] > 0))


def foci(review: Review, label: Label) -> list[Focus]:
    """The regions of one class, largest first."""
    members = review.labels() == label.value
    joined = _joined(review, members.view(np.uint8), label)
    _, found, stats, _ = cv2.connectedComponentsWithStats(joined, connectivity=4)
    pieces = np.asarray(found, np.int32)
    areas = np.bincount(pieces[members], minlength=len(stats))
    largest = []
    for piece in 1 + np.argsort(-areas[1:], kind="stable")[:_MAX_FOCI]:
        left, top, width, height = stats[piece, :4].tolist()
        box = Box.of((height, width), top, left)
        patch = Patch.trimmed(box, (pieces[box.slices] == piece) & members[box.slices])
        largest.append(Focus(patch, int(areas[piece]) * review.grid.cell_mm2))
    return largest


def _joined(review: Review, members: Bytes, label: Label) -> Bytes:
    """`members`, grown so that neighbouring glands touch if the map shows them apart."""
    info = review.mapper.info
    if not (info and info.follows_structures and label in TUMOUR_CLASSES):
        return members
    side = 2 * round(_NEIGHBOURS_UM / 2 / review.grid.cell_um) + 1
    grown = cv2.dilate(members, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)))
    return np.asarray(grown, np.uint8)


def probabilities_at(review: Review, point: Point) -> dict[Label, float]:
    """What the model thinks of one place, most likely first. Empty if it has not looked."""
    cell, prediction = review.grid.box_at(point), review.mapper.prediction
    if not prediction or cell.is_empty or not review.tissue[cell.slices].all():
        return {}
    if prediction.cells[cell.top, cell.left] < State.PROVISIONAL:
        return {}
    shares = zip(prediction.classes, prediction.probabilities(cell).ravel().tolist(), strict=True)
    return dict(sorted(shares, key=lambda share: -share[1]))


def mean_probabilities(review: Review, patch: Patch) -> dict[Label, float]:
    prediction = review.mapper.prediction
    if prediction is None:
        return {}
    tiles = [t for t in patch.box.tiles(_TILE) if patch.mask[t.within(patch.box)].any()]
    sums = np.zeros(len(prediction.classes))
    for tile in tiles[:: len(tiles) // 12 + 1]:  # A fair sample, for a region of any size.
        planes = prediction.probabilities(tile).reshape(len(sums), -1)
        sums += planes @ patch.mask[tile.within(patch.box)].ravel().astype(np.float32)
    if not sums.any():
        return {}
    return dict(zip(prediction.classes, (sums / sums.sum()).tolist(), strict=True))


def tumour_in(review: Review, patch: Patch) -> Patch:
    return patch.where(np.isin(review.labels(patch.box), TUMOUR_CLASSES))


def take_next_class(review: Review, patch: Patch) -> Label:
    """For "Not this": give a region the class that the model ranks after its present one.

    Asked again, it moves on down the ranking, and in the end comes round to the first.
    """
    shares = mean_probabilities(review, patch)
    if not shares:
        raise UserError("The model has no opinion of this region yet")
    ranking = sorted(shares, key=lambda label: -shares[label])
    present = Label(int(count(review.labels(patch.box) * patch.mask)[1:].argmax()) + 1)
    label = ranking[(ranking.index(present) + 1) % len(ranking) if present in ranking else 0]
    review.paint(patch, label, only=present)
    return label


def runners_up(review: Review, box: Box) -> tuple[Bytes, Floats]:
    """Each cell's second class, and how close it came: 1 is a tie. Zero where a person decided."""
    second, closeness = np.zeros(box.shape, np.uint8), np.zeros(box.shape, np.float32)
    prediction = review.mapper.prediction
    for tile in box.tiles(_TILE):
        cells = review.cells[tile.slices]
        open_to_doubt = (cells >= State.PROVISIONAL) & (cells < State.DRAWN)
        if prediction and open_to_doubt.any():
            planes = prediction.probabilities(tile)
            best = planes.max(axis=0)
            for plane, label in zip(planes, prediction.classes, strict=True):
                plane[cells & LABEL_BITS == label.value] = 0
            second[tile.within(box)] = most_likely(planes, prediction.classes) * open_to_doubt
            closeness[tile.within(box)] = (1 - best + planes.max(axis=0)) * open_to_doubt
    return second, closeness
