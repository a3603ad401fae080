"""Which of a tile network's votes cannot change a label, and so need not be cast.

Of each cell's nine votes, five are early and four late. Where the early ones all favour one
class, by over four votes in all, the late ones cannot overturn it. That depends on the early votes
alone, so the same votes are cast in whatever order the blocks are run.
"""

from __future__ import annotations

import cv2
import numpy as np

from napari_lacpattern.geometry import Box, Mask
from napari_lacpattern.models.network import ONE_VOTE, Votes

REACH = 3
"""A site votes for the cells next to it. The map blends those with their neighbours, whose voters
lie up to this many sites from it."""

_SAFE_LEAD = 4.02 * ONE_VOTE  # A little over, as votes are rounded.
_VOTERS, _CELLS = (np.ones((2 * reach + 1,) * 2, np.uint8) for reach in (REACH, REACH - 1))
_NONE = 255


def favourites(votes: Votes) -> Votes:
    """For each site of a block, the class that its own vote favours, and by how much."""
    ballots = votes.astype(np.int32)
    for _ in range(2):  # Undo the sum over three sites, along each axis in turn.
        steps = np.diff(ballots, axis=0, prepend=0)[:-2]
        ballots = steps.reshape(-1, 3, *steps.shape[1:]).cumsum(axis=0).reshape(steps.shape)
        ballots = ballots.swapaxes(0, 1)
    ranked = np.sort(ballots, axis=2)
    lead = ranked[..., -1] - ranked[..., -2:-1].sum(axis=2)
    return np.dstack([ballots.argmax(axis=2), lead]).astype(np.uint16)


def late_sites(box: Box, favoured: Votes, to_come: Mask) -> tuple[Mask, Mask]:
    """Those of `box` that are not needed, and those of which it is too soon to say.

    The answer holds for the sites that are `REACH` from its rim, or whose rim is the slide's.
    """
    rows, columns = (np.arange(part.start, part.stop) % 3 for part in box.slices)
    early = np.add.outer(rows, columns) % 2 == 0
    known = early & ~to_come
    classes, leads = np.moveaxis(favoured, 2, 0)
    lowest = cv2.erode(np.where(known, classes, _NONE), _VOTERS)
    agree = lowest >= cv2.dilate(classes * known, _VOTERS)
    at_best = np.where(known, leads, ONE_VOTE * early).astype(np.float32)
    lead = cv2.boxFilter(at_best, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)
    may_be_spared = ~early & agree & (cv2.erode(lead, _CELLS) > _SAFE_LEAD)
    is_open = np.asarray(cv2.dilate((early & to_come).view(np.uint8), _VOTERS)).view(bool)
    return may_be_spared & ~is_open, may_be_spared & is_open
