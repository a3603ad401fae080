"""Pictures for reports. They come from the scan itself, never from its label or macro image."""

from __future__ import annotations

import io
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from napari_lacpattern.classes import Label
from napari_lacpattern.geometry import Box, Bytes, Patch, Point, Rect
from napari_lacpattern.inference.cells import LABEL_BITS, State
from napari_lacpattern.review.review import Review
from napari_lacpattern.slide.slide import Slide, UnreadError

FIELD_UM = 400
_MAP_PX, _SMALLEST_MAP_PX = 1100, 240
_OVERVIEW_PX, _THUMBNAIL_PX = 400, 144
_FULL_SIZE_MAPS = 12
_OPACITY = 0.5
_COLOURS = np.array([label.rgb for label in Label], np.uint8)
_UNFINISHED_GREY = 90


class Spot(NamedTuple):
    """The place that lies deepest inside a class."""

    depth_um: float
    centre: Point


@dataclass(frozen=True, eq=False)
class Overview:
    """It still holds when the slide's pixel size is corrected."""

    picture: Image.Image
    """Of the whole slide."""
    thumbnail: Image.Image | None
    """Of its tissue."""


def map_side(slides: int) -> int:
    """The maps of a large case share the pixels of a few, so that its report can still be sent."""
    share = _FULL_SIZE_MAPS / max(slides, _FULL_SIZE_MAPS)
    return max(_SMALLEST_MAP_PX, round(_MAP_PX * share**0.5))


def map_picture(review: Review, side_px: int = _MAP_PX) -> Image.Image:
    """The tissue with its map over it. What has no final label is hatched."""
    grid, box = review.grid, _around_tissue(review)
    mpp = max(box.shape) * grid.cell_um / side_px
    shown = box.rect(grid.cell_um).cells(mpp)
    pixels = review.slide.read(shown, mpp)
    cells = grid.resample(review.cells, shown, mpp)
    labels = cells & LABEL_BITS
    tinted = cv2.addWeighted(pixels, 1 - _OPACITY, _COLOURS.take(labels, axis=0), _OPACITY, 0)
    pixels = np.where(labels[..., None] > 0, tinted, pixels).astype(np.uint8)
    unfinished = (cells > State.GLASS) & (cells < State.FINAL)
    if unfinished.any():
        pixels[unfinished & (np.indices(cells.shape).sum(axis=0) % 9 < 2)] = _UNFINISHED_GREY
    return _with_scale_bar(pixels, mpp)


def overview_of(review: Review) -> Overview:
    slide = review.slide
    mpp = max(slide.extent) / _OVERVIEW_PX
    box = Box.of(slide.shape_at(mpp / slide.require_mpp()))
    try:
        picture = Image.fromarray(slide.read(box, mpp))
    except UnreadError:  # The map, over blank glass, still shows the way.
        return Overview(Image.new("RGB", box.shape[::-1], "white"), None)
    tissue = _around_tissue(review).rect(review.grid.cell_um).cells(mpp).clipped(box)
    thumbnail = picture.crop((tissue.left, tissue.top, tissue.right, tissue.bottom))
    thumbnail.thumbnail((_THUMBNAIL_PX,) * 2)
    return Overview(picture, thumbnail)


def deepest_spot(review: Review, label: Label) -> Spot:
    step = 1 + max(review.grid.shape) // 600
    inside = np.pad(review.cells[::step, ::step] & LABEL_BITS == label.value, 1)
    depth = cv2.distanceTransform(inside.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_3)
    _, deepest, _, (column, row) = cv2.minMaxLoc(depth)
    x, y = (((index - 1) * step + 0.5) * review.grid.cell_um for index in (column, row))
    return Spot(deepest * step * review.grid.cell_um, (x, y))


def field_picture(slide: Slide, centre: Point, side_px: int = 480) -> Image.Image:
    mpp = FIELD_UM / side_px
    corner = Rect(*centre * 2).cells(mpp).grown(side_px // 2)
    return _with_scale_bar(slide.read(Box.of((side_px, side_px), *corner[:2]), mpp), mpp)


def encoded(picture: Image.Image, format: str = "JPEG") -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, format, quality=88, compress_level=1)
    return buffer.getvalue()


def _around_tissue(review: Review) -> Box:
    whole = review.grid.box
    tissue = Patch.trimmed(whole, review.cells > 0)
    return tissue.box.grown(max(tissue.box.shape) // 25).clipped(whole) if tissue else whole


def _with_scale_bar(pixels: Bytes, mpp: float) -> Image.Image:
    picture = Image.fromarray(pixels)
    lengths = [m * 10**e for e in range(6) for m in (1, 2, 5)]
    um = max([n for n in lengths if n <= picture.width * mpp / 3.9], default=1)
    size = max(picture.size) // 55 + 14
    draw, bottom = ImageDraw.Draw(picture), picture.height - size // 2
    draw.rectangle((size, bottom - size // 3, size + um / mpp, bottom), "black", "white")
    text = f"{um / 1000:g} mm"  # Pillow's own font has no µ.
    font = ImageFont.load_default(size)
    draw.text(
        (size, bottom - size // 2), text, "black", font, "ld", stroke_width=2, stroke_fill="white"
    )
    return picture
