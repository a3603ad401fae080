"""A picture of a view, for a talk or a colleague. It holds no name."""

from __future__ import annotations

import math

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Box, Bytes, Grid, Rect
from napari_lacpattern.inference.cells import LABEL_BITS
from napari_lacpattern.review import drawing
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.totals import classes_in

MAX_SIDE_PX = 5000

_LEAST_WIDTH_PX = 480
_COLOURS = np.array([label.rgb for label in Label], np.uint8)
_OUTLINE_OPACITY = 0.85
_LINES_ACROSS = 50


def snapshot(review: Review, view: Rect, opacity: float | None) -> Image.Image:
    """At the scan's own resolution, up to `MAX_SIDE_PX`. With no `opacity`, it has no map."""
    slide = review.slide
    own = slide.require_mpp()
    shown = view.cells(own).clipped(Box.of((slide.height, slide.width)))
    if shown.is_empty:
        raise UserError("None of the slide is in view")
    mpp = own * max(1, max(shown.shape) / (MAX_SIDE_PX - 2))
    box = shown.rect(own).cells(mpp)
    pixels, classes = slide.read(box, mpp), []
    if opacity is not None:
        labels = _labels(review, box, mpp)
        rims = drawing.edges(labels, max(1, max(box.shape) // 900))
        pixels = tinted(tinted(pixels, labels * ~rims, opacity), labels * rims, _OUTLINE_OPACITY)
        classes = classes_in(labels)
    return _captioned(Image.fromarray(pixels), mpp, classes)


def tinted(pixels: Bytes, labels: Bytes, opacity: float) -> Bytes:
    """Non-tumour stays clear."""
    mixed = cv2.addWeighted(pixels, 1 - opacity, _COLOURS.take(labels, axis=0), opacity, 0)
    is_clear = (labels == 0) | (labels == Label.NON_TUMOUR.value)
    return np.asarray(cv2.copyTo(pixels, is_clear.view(np.uint8), mixed), np.uint8)


def _labels(review: Review, box: Box, mpp: float) -> Bytes:
    grid = review.grid
    under = grid.box_of(box.rect(mpp)).grown(drawing.REACH).clipped(grid.box)
    times = math.ceil(grid.cell_um / mpp)
    labels = review.cells[under.slices] & LABEL_BITS
    fine = drawing.smoothed(labels * (labels != Label.NON_TUMOUR.value), times)
    top, left = (round(side * grid.cell_um / mpp) for side in under[:2])
    within = Box.of(box.shape, box.top - top, box.left - left)
    return Grid(grid.cell_um / times, (len(fine), fine.shape[1])).resample(fine, within, mpp)


def _captioned(picture: Image.Image, mpp: float, classes: list[Label]) -> Image.Image:
    """The scale bar and the legend go on a white band below, where they hide no tissue."""
    width = max(picture.width, _LEAST_WIDTH_PX)
    size = max(14, max(picture.size) // _LINES_ACROSS)
    size = min(size, width // 20)
    font, line = ImageFont.load_default(size), round(1.6 * size)
    um = max(m * 10**e for e in range(-1, 6) for m in (1, 2, 5) if m * 10**e <= width * mpp / 4)
    # Pillow's own font has no µ.
    keys = [(um / mpp, size / 3, "black", f"{um / 1000:g} mm")]
    keys += [(size, size, label.colour, label.title) for label in classes]
    x, y = float(size), picture.height + line // 2 + size // 4
    places: list[tuple[float, int]] = []
    for key_width, _, _, words in keys:
        needed = key_width + size / 2 + font.getlength(words)
        if x + needed > width and places:
            x, y = size, y + line
        places.append((x, y))
        x += needed + 1.5 * size
    page = Image.new("RGB", (width, y + line // 2 + size // 4), "white")
    page.paste(picture)
    draw = ImageDraw.Draw(page)
    for (x, y), (key_width, height, colour, words) in zip(places, keys, strict=True):
        draw.rectangle((x, y - height / 2, x + key_width - 1, y + height / 2), colour)
        draw.text((x + key_width + size / 2, y), words, "black", font, "lm")
    return page
