"""Removing small pieces from a map that fills in bit by bit, as if it were done on the whole."""

from __future__ import annotations

from collections.abc import Mapping

import cv2
import numpy as np

from napari_lacpattern.classes import Label
from napari_lacpattern.geometry import Box, Bytes, Mask
from napari_lacpattern.inference.cells import LABEL_BITS, STATE_BITS

_FIRST_MARGIN = 32
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def sift(
    voted: Bytes,
    cells: Bytes,
    mapped: Mask,
    tissue: Mask,
    changed: Box,
    smallest: Mapping[Label, float],
) -> Box:
    """Bring `cells` up to date with a change to `voted`. Returns the box that was gone over.

    A piece of fewer cells than `smallest` becomes non-tumour, unless it borders on tissue that has
    no label yet, where it may go on. Only the labels within `mapped` count.
    """
    whole, margin = Box.of(voted.shape), _FIRST_MARGIN
    cells[changed.slices] = voted[changed.slices]
    while True:
        window = changed.grown(margin).clipped(whole)
        where = window.slices
        labels = (voted[where] & LABEL_BITS) * mapped[where]
        unlabelled = (tissue[where] & (labels == 0)).view(np.uint8)
        beside_unlabelled = np.asarray(cv2.dilate(unlabelled, _NEIGHBOURS)).view(bool)
        near = changed.grown(1).clipped(whole).within(window)
        rim = np.ones(window.shape, bool)
        rim[changed.grown(margin - 1).clipped(whole).within(window)] = False
        was_removed = (cells[where] != voted[where]) & rim

        sifted, is_settled = cells[where].copy(), True
        for label, least in smallest.items():
            own = labels == label.value
            if not own[near].any():
                continue
            _, found, stats, _ = cv2.connectedComponentsWithStats(own.view(np.uint8))
            pieces = np.asarray(found, np.int32)
            affected = np.bincount(pieces[near].ravel(), minlength=len(stats)) > 0
            affected[0] = False
            small = affected & (stats[:, cv2.CC_STAT_AREA] < least)
            # A small piece may be larger than is seen here, and a removed one may have to return.
            is_settled &= not (small[pieces[rim]].any() or affected[pieces[was_removed]].any())
            small[pieces[beside_unlabelled]] = False
            np.copyto(sifted, voted[where], where=affected[pieces])
            np.copyto(sifted, sifted & STATE_BITS | Label.NON_TUMOUR.value, where=small[pieces])
        if is_settled:
            cells[where] = sifted
            return window
        margin *= 2
