"""Between regions and masks. Cell (r, c) covers x from c to c + 1 times `cell_px`, and y by r."""

from __future__ import annotations

import numpy as np
import scipy  # Its parts are imported when they are first used, and not as a window opens.
import shapely
from numpy.typing import NDArray
from shapely import MultiPolygon, Polygon

from napari_lacpattern.geometry import enclosed_cells


def to_mask(
    region: Polygon | MultiPolygon, shape: tuple[int, int], cell_px: float
) -> NDArray[np.bool_]:
    """The cells whose centre is inside a valid region."""
    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(region)))
    points, ring_ids = shapely.get_coordinates(rings, return_index=True)
    edges = np.stack([points[:-1], points[1:]], axis=1)[ring_ids[:-1] == ring_ids[1:]]
    return enclosed_cells(edges / cell_px, shape)


def to_region(mask: NDArray[np.bool_], cell_px: float) -> MultiPolygon:
    """Valid outlines along the edges of the cells, with a vertex only where they turn."""
    if not mask.any():
        return MultiPolygon()
    # Each piece of cells that share edges becomes one polygon. With the padding, the corner
    # (r, c) has pieces[r, c] to its upper left and pieces[r + 1, c + 1] to its lower right.
    pieces, _ = scipy.ndimage.label(np.pad(mask, 1))
    rows, columns = _corners(pieces > 0)
    path, ring_ids = _follow_rings(_vertical_partners(rows, columns, pieces))
    points = np.column_stack([columns[path], rows[path]]) * float(cell_px)
    rings = shapely.linearrings(points, indices=ring_ids)

    # A ring starts at its top left and goes right, with its piece either above or below.
    starts = path[np.flatnonzero(np.diff(ring_ids, prepend=-1))]
    row, column = rows[starts], columns[starts] + 1
    owners = np.maximum(pieces[row, column], pieces[row + 1, column])
    order = np.argsort(owners, kind="stable")  # a shell starts above its holes, so it stays first
    return shapely.multipolygons(shapely.polygons(rings[order], indices=owners[order] - 1))


def _corners(padded: NDArray[np.bool_]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The ends of the horizontal edges, row by row: corners 2i and 2i + 1 share an edge.

    Where cells touch diagonally, one edge ends and another starts, so the point is listed twice.
    """
    side = np.diff(padded.view(np.int8), axis=0)  # 1 with the mask below, -1 with it above
    turns = np.abs(np.diff(side, axis=1))
    rows, columns = np.nonzero(turns)
    counts = turns[rows, columns]
    return rows.repeat(counts), columns.repeat(counts)


def _vertical_partners(
    rows: NDArray[np.intp], columns: NDArray[np.intp], pieces: NDArray[np.int32]
) -> NDArray[np.intp]:
    """For each corner, the corner at the other end of its vertical edge."""
    twice = np.flatnonzero((np.diff(rows) == 0) & (np.diff(columns) == 0))
    row, column = rows[twice], columns[twice]
    upper_left, lower_right = pieces[row, column], pieces[row + 1, column + 1]
    upper_right, lower_left = pieces[row, column + 1], pieces[row + 1, column]
    # A valid ring never touches itself. So at a diagonal contact it turns around the filled
    # cells if they are of two pieces, and around the empty cells if they are of one.
    left_turns_down = np.where(upper_left > 0, upper_left == lower_right, upper_right != lower_left)
    goes_down = np.zeros(len(rows), dtype=bool)
    goes_down[twice] = left_turns_down
    upper, lower = np.lexsort((goes_down, rows, columns)).reshape(-1, 2).T
    partners = np.empty_like(rows)
    partners[upper], partners[lower] = lower, upper
    return partners


def _follow_rings(vertical: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The corners ring by ring, along horizontal and vertical edges in turn, and their ring ids."""
    partners = vertical.tolist()
    edge_seen = bytearray(len(partners) // 2)
    path: list[int] = []
    ends = []
    for start in range(0, len(partners), 2):
        if edge_seen[start // 2]:
            continue
        corner = start
        while not edge_seen[corner // 2]:
            edge_seen[corner // 2] = True
            path += corner, corner ^ 1
            corner = partners[corner ^ 1]
        ends.append(len(path))
    return np.array(path), np.arange(len(ends)).repeat(np.diff(ends, prepend=0))
