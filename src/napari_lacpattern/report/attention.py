"""Where to look next: the unreviewed area most likely to change the grade or subtype."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_lacpattern.classes import PATTERNS, Label
from napari_lacpattern.geometry import Box, Patch
from napari_lacpattern.report import rules
from napari_lacpattern.review.regions import runners_up
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.totals import classes_in

_AREA_UM = 512
_MOVES = np.geomspace(0.002, 1, 10)


class Suggestion(NamedTuple):
    area: Box
    patch: Patch
    shown: Label
    rival: Label
    decisive: bool
    """Whether confusing these two classes could change the grade or subtype at all."""


def next_to_check(
    review: Review, pooled_mm2: Mapping[Label, float], visited: Collection[Box] = ()
) -> Suggestion | None:
    """Each cell weighs as much as its vote was close, times what is at stake if it is wrong."""
    grid, labels = review.grid, review.labels()
    rivals, closeness = runners_up(review, grid.box)
    stakes = _stakes(pooled_mm2, classes_in(labels), classes_in(rivals))
    pairs = labels << 4 | rivals
    best, found = 0.0, None
    for area in grid.box.tiles(max(1, round(_AREA_UM / grid.cell_um))):
        if area not in visited and rivals[area.slices].any():
            doubt = np.bincount(pairs[area.slices].ravel(), closeness[area.slices].ravel(), 256)
            scores = doubt * (stakes + 1e-3)
            if scores.max() > best:
                best, found = scores.max(), (area, int(scores.argmax()))
    if found is None:
        return None
    area, pair = found
    shown, rival = Label(pair >> 4), Label(pair & 15)
    mask = (labels[area.slices] == shown.value) & (rivals[area.slices] > 0)
    return Suggestion(area, Patch.trimmed(area, mask), shown, rival, bool(stakes[pair] >= 1))


def _stakes(
    areas: Mapping[Label, float], shown: list[Label], rivals: list[Label]
) -> NDArray[np.float64]:
    """By pair of classes: the inverse of the share of tumour that would change the answer by
    moving from the one to the other. Any move that touches a pattern counts for a little."""
    stakes = np.zeros(256)
    tumour, answer = sum(areas.get(pattern, 0) for pattern in PATTERNS), _answer(areas)
    for source in shown:
        for target in rivals:
            if source is target or not {source, target} & set(PATTERNS):
                continue
            stakes[source << 4 | target] = 0.1
            for share in _MOVES:
                moved = min(share * tumour, areas.get(source, 0))
                after = {
                    **areas,
                    source: areas.get(source, 0) - moved,
                    target: areas.get(target, 0) + moved,
                }
                if _answer(after) != answer:
                    stakes[source << 4 | target] = 1 / share
                    break
    return stakes


def _answer(areas: Mapping[Label, float]) -> set[tuple[Label, int]]:
    measured = rules.shares(areas)
    views: list[rules.Percent] = [measured, rules.in_steps(measured)] if measured else []
    return {(leader, rules.grade(view, leader)) for view in views for leader in rules.leaders(view)}
