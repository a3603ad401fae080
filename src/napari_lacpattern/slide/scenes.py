"""Which of a TIFF's images are scans, and which are labels, macros and overviews."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from tifffile import TiffFile, TiffPageSeries

from napari_lacpattern.slide.pixel_size import plausible_mpp
from napari_lacpattern.slide.scales import is_reduced_copy
from napari_lacpattern.slide.tiff_tags import Mpp, focus_offset, stated_pixel_sizes
from napari_lacpattern.slide.tiles import Level, Page

MAX_SCENES = 200

_PICTURE = re.compile(
    r"(?i)(?<![a-z])(label|macro|thumbnail|overview|preview|map)(.?image)?\W*\d*$"
)
_LARGEST_PICTURE_PX = 8192
_FINEST_OVERVIEW_MPP = 1.5


@dataclass(eq=False)
class Image:
    levels: list[Level]
    stated_mpp: Mpp
    series: TiffPageSeries
    planes: int

    @property
    def size(self) -> tuple[int, int]:
        return self.levels[0].size

    @property
    def mpp(self) -> float | None:
        return plausible_mpp(self.stated_mpp)


def sort_images(tiff: TiffFile) -> tuple[list[Image], list[Image], list[str]]:
    """The scans, the other colour images, and a phrase for whatever is left out and may matter."""
    images, left_out = [], []
    for series, mpp in zip(tiff.series, stated_pixel_sizes(tiff), strict=True):
        if found := list(_images(series, mpp)):
            images += found
        elif not _is_named_picture(series):
            size = series.keyframe.imagewidth, series.keyframe.imagelength
            left_out.append(f"{_an_image(size)} that is not 8-bit colour")
    # Each file of an OME-TIFF set lists the images of all.
    images = [image for image in images if image.levels[0].pages[0].parent is tiff] or images
    if not images:
        raise ValueError("not an 8-bit colour image")
    unnamed = [image for image in images if not _is_named_picture(image.series)] or images
    unnamed = [image for image in unnamed if not image.levels[0].key.is_reduced] or unnamed
    main = min(unnamed, key=lambda image: (image.mpp or math.inf, -math.prod(image.size)))
    scans = []
    for image in unnamed:
        if image is main or not (_is_copy(image, main) or _is_overview(image, main)):
            scans.append(image)
        elif not _is_copy(image, main):
            left_out.append(f"{_an_image(image.size)}, taken for a label or an overview")
    if len(scans) > MAX_SCENES:
        raise ValueError(f"more than {MAX_SCENES} scenes")
    if planes := max(scan.planes for scan in scans) - 1:
        left_out.append(f"{planes} of {planes + 1} focal planes")
    return scans, [image for image in images if image not in scans], left_out


def _images(series: TiffPageSeries, mpp: Mpp) -> Iterator[Image]:
    """Pages along Z are one image's focal planes; along any other axis, separate images."""
    key = series.keyframe
    stack = list(zip(series.axes, series.shape, strict=True))[: -key.ndim]
    sizes = dict(stack)
    colours = key.samplesperpixel if key.samplesperpixel > 1 else sizes.get("C", 1)
    is_whole = math.prod(size for _, size in stack) == len(series) and key.imagedepth == 1
    if key.dtype != np.uint8 or key.bitspersample != 8 or colours not in (3, 4) or not is_whole:
        return
    within = "Z" if key.samplesperpixel > 1 else "ZC"
    numbers = np.arange(len(series)).reshape([size for _, size in stack])
    places: list[Any] = [[slice(None)] if axis in within else range(size) for axis, size in stack]
    for place in product(*places):
        own = numbers[place]
        if "Z" in sizes:
            own = np.moveaxis(own, [axis for axis, _ in stack if axis in within].index("Z"), 0)
        planes = np.reshape(own, (sizes.get("Z", 1), -1)).tolist()
        plane = _in_focus(series, planes)
        levels = [_pages(level, plane) for level in series.levels if len(level) == len(series)]
        if levels[0]:
            yield Image([Level(pages) for pages in levels if pages], mpp, series, len(planes))


def _pages(series: TiffPageSeries, numbers: list[int]) -> list[Page]:
    pages = [page for number in numbers if (page := series[number]) is not None]
    return pages if len(pages) == len(numbers) else []


def _in_focus(series: TiffPageSeries, planes: list[list[int]]) -> list[int]:
    """The plane on which the scanner focused if the file says so, and else the middle one."""
    middle = (len(planes) - 1) // 2
    if len(planes) == 1:
        return planes[0]
    offsets = [focus_offset(series[plane[0]]) for plane in planes]
    return planes[min(range(len(planes)), key=lambda z: (offsets[z], abs(z - middle)))]


def _is_named_picture(series: TiffPageSeries) -> bool:
    key = series.keyframe
    is_small = max(key.imagewidth, key.imagelength) <= _LARGEST_PICTURE_PX
    name = series.name or (key.description if len(key.description) < 40 else "")
    return is_small and bool(_PICTURE.search(name))


def _is_copy(image: Image, main: Image) -> bool:
    """Whether it shows the same area in fewer pixels."""
    is_as_fine = image.mpp and main.mpp and image.mpp < 1.2 * main.mpp
    is_scan = is_as_fine and (image.series.kind == "ome" or len(image.levels) > 1)
    return not is_scan and is_reduced_copy(main.size, image.size)


def _is_overview(image: Image, main: Image) -> bool:
    if main.mpp:
        stated = image.mpp or image.stated_mpp[0]
        if isinstance(stated, float) and stated >= main.mpp:
            return stated > max(2.5 * main.mpp, _FINEST_OVERVIEW_MPP)
        if len(image.levels) == 1 and len(main.levels) > 1:
            return True
    if image.levels[0].key.is_tiled:
        return False
    return main.levels[0].key.is_tiled or math.prod(image.size) < math.prod(main.size) / 4


def _an_image(size: tuple[int, int]) -> str:
    return f"an image of {size[0]} × {size[1]} px"
