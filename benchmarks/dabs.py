"""How a map of real tissue follows a scripted reviewer's dabs, by the F1 of tumour.

python -m benchmarks.dabs DATA/wsss4luad [--encoder E]

Each dab is a disc in the middle of the thickest area that is still wrong, and the slide learns
after each. The images of each folder that show both classes are taught one at a time, and then
together on one slide, the sheet. Last, the sheet is mapped by the `quick` model of the other
folder, and corrected.
"""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from napari_lacpattern.classes import Label
from napari_lacpattern.geometry import Box, Bytes, Mask, Patch
from napari_lacpattern.models.model import Model, load_model
from napari_lacpattern.review.learning import learn
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.training.fields import dataset_fields
from napari_lacpattern.training.recipes import train

RADII_UM = (8, 30)
LEAST_SHARE = 0.15
SHEET_UM, GAP_UM, GLASS = 2400, 48, 243
BY_MASK_VALUE = np.array([0, Label.TUMOUR, Label.NON_TUMOUR, Label.NON_TUMOUR], np.uint8)


class Picture(NamedTuple):
    """At 1 µm a pixel."""

    pixels: Bytes
    truth: Bytes


def mixed_pictures(folder: Path) -> list[Picture]:
    found = []
    for path in sorted(folder.glob("images/*")):
        truth = BY_MASK_VALUE[np.asarray(Image.open(folder / "masks" / f"{path.stem}.png"))]
        if all(np.mean(truth == label) >= LEAST_SHARE for label in BY_MASK_VALUE[1:]):
            found.append(Picture(np.asarray(Image.open(path).convert("RGB")), truth))
    return found


def sheet_of(pictures: list[Picture]) -> Picture:
    """In rows, the tallest first."""
    boxes = [Box(GAP_UM, 0, 0, 0)]
    pictures = sorted(pictures, key=lambda picture: len(picture.truth), reverse=True)
    for _, truth in pictures:
        box = Box.of(truth.shape, boxes[-1].top, boxes[-1].right + GAP_UM)
        if box.right + GAP_UM > SHEET_UM:
            box = Box.of(truth.shape, Box.around(boxes).bottom + GAP_UM, GAP_UM)
        boxes.append(box)
    shape = (Box.around(boxes).bottom + GAP_UM, SHEET_UM)
    sheet = Picture(np.full((*shape, 3), GLASS, np.uint8), np.zeros(shape, np.uint8))
    for box, picture in zip(boxes[1:], pictures, strict=True):
        sheet.pixels[box.slices], sheet.truth[box.slices] = picture
    return sheet


def dab(review: Review, wanted: dict[Label, Mask]) -> None:
    """Paint the one of these areas that holds the largest disc."""
    depths = {
        label: cv2.distanceTransform(np.pad(area, 1).view(np.uint8), cv2.DIST_L2, 0)[1:-1, 1:-1]
        for label, area in wanted.items()
    }
    label = max(depths, key=lambda label: depths[label].max())
    _, depth, _, (x, y) = cv2.minMaxLoc(depths[label])
    rows, columns = (np.indices(review.grid.shape) + 0.5) * review.grid.cell_um
    disc = np.hypot(rows - y, columns - x) <= np.clip(depth, *RADII_UM)
    review.paint(Patch.trimmed(review.grid.box, disc), label)


def rounds(picture: Picture, model: Model | None, encoder: str | None) -> Iterator[np.ndarray]:
    """The pixels of tumour that are found, and those that are wrong, before each further dab.

    With no model, the first comes after a dab of each class."""
    with tempfile.TemporaryDirectory() as scratch, Workspace(scratch) as workspace:
        Image.fromarray(picture.pixels).save(path := Path(scratch, "picture.png"))
        tumour, other = (picture.truth == label for label in (Label.TUMOUR, Label.NON_TUMOUR))
        with Review.open(workspace, path, 1.0) as review:
            review.mapper.use(model)
            if model is None:
                dab(review, {Label.TUMOUR: tumour})
                dab(review, {Label.NON_TUMOUR: other})
            while True:
                if review.targets().any():
                    learn(review, encoder=encoder)
                review.mapper.finish()
                said = review.grid.resample(review.labels(), Box.of(tumour.shape), 1)
                found = said == Label.TUMOUR
                wrong = {Label.TUMOUR: tumour & ~found, Label.NON_TUMOUR: other & found}
                yield np.array([np.sum(tumour & found), np.sum([*wrong.values()])])
                dab(review, wrong)


def f1_by_dabs(
    pictures: list[Picture], dabs: int, model: Model | None = None, encoder: str | None = None
) -> np.ndarray:
    """Pooled over the pictures. The index is the number of dabs on each."""
    first = 0 if model else 2
    counts = [list(islice(rounds(each, model, encoder), dabs + 1 - first)) for each in pictures]
    found, wrong = np.sum(counts, axis=0).T
    return np.concatenate([[np.nan] * first, 2 * found / (2 * found + wrong)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--encoder")
    given = parser.parse_args()
    for name, other in (("train", "test"), ("test", "train")):
        pictures = mixed_pictures(given.data / name)
        sheet = [sheet_of(pictures)]
        each = f1_by_dabs(pictures, 10, encoder=given.encoder)
        print(f"{name}, {len(pictures)} images: 5 dabs {each[5]:.3f}, 10 dabs {each[10]:.3f}")
        taught = f1_by_dabs(sheet, 40, encoder=given.encoder)
        setbacks = np.sum(np.diff(taught) < -0.03)
        print(f"  sheet: mean of 10 to 40 dabs {taught[10:].mean():.3f}, {setbacks} setbacks")
        with tempfile.TemporaryDirectory() as scratch:
            train(dataset_fields(given.data / other), folder := Path(scratch, "model"))
            corrected = f1_by_dabs(sheet, 20, load_model(folder), given.encoder)
        start, gains = corrected[0], corrected - corrected[0]
        print(f"  correcting from {start:.3f}: worst {gains.min():+.3f}, 20 dabs {gains[20]:+.3f}")


if __name__ == "__main__":
    main()
