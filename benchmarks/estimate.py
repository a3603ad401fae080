"""How soon the early estimate is near the final one-vote shares, on a slide of large areas.

python -m benchmarks.estimate [--model MODEL] [--tissue-mm2 200]

The slide is a disc at 40×, in twelve territories that are paved with drawn tissue. The clock starts
before the slide is opened, and the view shows all of it. The model is a ResNet-34 unless named.
"""

from __future__ import annotations

import argparse
import math
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile
from scipy.spatial import KDTree

from benchmarks.common import resnet34
from napari_lacpattern.classes import PATTERNS, Label
from napari_lacpattern.files import machine_cache, replacing
from napari_lacpattern.inference.queue import Queue
from napari_lacpattern.models.model import load_model
from napari_lacpattern.report.estimate import Estimate, estimate
from napari_lacpattern.report.measures import measure
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.synthetic import draw_slide
from tests import samples

SQUARE_UM, TILE_PX, MPP = 512, 256, 0.25
TERRITORIES = 12
NEAR_POINTS = 5


def layout(tissue_mm2: float) -> np.ndarray:
    """The class of each square, and zero on glass."""
    radius = math.sqrt(tissue_mm2 / math.pi) * 1000 / SQUARE_UM
    side = math.ceil(2 * radius) + 4
    places = np.indices((side, side)).reshape(2, -1).T - (side - 1) / 2
    inside = np.hypot(*places.T) < radius
    centres = np.random.default_rng(0).choice(places[inside], TERRITORIES, replace=False)
    classes = np.resize([*PATTERNS, Label.NON_TUMOUR], TERRITORIES)
    return (classes[KDTree(centres).query(places)[1]] * inside).reshape(side, side)


def write_slide(path: Path, classes: np.ndarray) -> None:
    drawn = draw_slide(1)
    turns = np.random.default_rng(0).integers(4, size=classes.shape)

    @cache
    def square(label: int, turn: int, side: int) -> np.ndarray:
        if not label:
            return np.full((side, side, 3), samples.GLASS, np.uint8)
        centre = samples.heart_of(drawn.truth[::8, ::8], label)
        pixels = cv2.getRectSubPix(drawn.pixels, (SQUARE_UM, SQUARE_UM), centre)
        how = cv2.INTER_CUBIC if side > SQUARE_UM else cv2.INTER_AREA
        return cv2.resize(np.rot90(pixels, turn), (side, side), interpolation=how)

    @cache
    def tile(label: int, turn: int, side: int, top: int, left: int) -> bytes:
        pixels = square(label, turn, side)[top : top + TILE_PX, left : left + TILE_PX]
        return imagecodecs.jpeg8_encode(np.ascontiguousarray(pixels), level=70)

    def tiles(side: int) -> Iterator[bytes]:
        for place in np.ndindex(*[len(classes) * side // TILE_PX] * 2):
            at, corner = np.divmod(np.multiply(place, TILE_PX), side)
            yield tile(classes[*at], turns[*at], side, *corner)

    def whole(side: int) -> np.ndarray:
        rows = np.dstack([classes, turns]).tolist()
        return np.vstack([np.hstack([square(*kind, side) for kind in row]) for row in rows])

    common = {"compression": "jpeg", "photometric": "rgb", "metadata": None}
    common["description"] = f"Aperio Image Library\n|AppMag = 40|MPP = {MPP}"
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for downsample in (1, 4, 16, 64):
            side = round(SQUARE_UM / MPP / downsample)
            data = tiles(side) if side >= TILE_PX else whole(side)
            shape = (len(classes) * side, len(classes) * side, 3)
            tiff.write(data, shape=shape, dtype="uint8", tile=(TILE_PX, TILE_PX), **common)
            if downsample == 1:
                tiff.write(whole(16), **common)


def first_pass(path: Path, source: Path | str) -> Iterator[tuple[float, int, Estimate]]:
    """Seconds, sites and the estimate, until all the tissue has one vote."""
    start, queue = time.perf_counter(), Queue()
    with tempfile.TemporaryDirectory() as folder, Workspace(Path(folder)) as workspace:
        review = Review.open(workspace, path)
        review.mapper.use(load_model(source))
        queue.look_at(analysis := review.mapper.analysis(), review.slide.extent)
        while analysis.sample(sys.maxsize):
            time.sleep(1)
            if found := estimate([measure(review, with_model_areas=False, with_outlook=True)]):
                yield time.perf_counter() - start, analysis.prediction.progress[0], found
        queue.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--tissue-mm2", type=float, default=200)
    given = parser.parse_args()
    path = machine_cache() / "benchmarks" / f"territories-{given.tissue_mm2:g}.svs"
    if not path.exists():
        with replacing(path) as scratch:
            write_slide(scratch, layout(given.tissue_mm2))
    load_model(source := given.model or resnet34(path)).warm_up()

    seconds, sites, found = zip(*first_pass(path, source), strict=True)
    percent, low, high = np.moveaxis([list(each.shares.values()) for each in found], 2, 0)
    final = percent[-1]
    errors = np.abs(percent - final).max(axis=1)
    settled = np.flatnonzero(errors > NEAR_POINTS).max(initial=-1) + 1
    print("final shares:", final.round(1))
    print(f"within {NEAR_POINTS} points from {seconds[settled]:.0f} s and {sites[settled]} sites")
    print(f"the ranges held the final share in {np.mean((low <= final) & (final <= high)):.1%}")
    for moment in (10, 20, 40, 60, math.inf):
        at = max(0, np.searchsorted(seconds, moment) - 1)
        print(
            f"{seconds[at]:4.0f} s, {sites[at]:5} sites, {found[at].coverage:4.0%} of the tissue: "
            f"worst error {errors[at]:4.1f}, widest range {(high - low)[at].max():4.1f} points"
        )


if __name__ == "__main__":
    main()
