"""A slide: pixels at any position and scale, whatever levels its file holds."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from PIL import Image

from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.geometry import Box, Bytes, Rect
from napari_lacpattern.slide.formats import open_reader
from napari_lacpattern.slide.identity import identity
from napari_lacpattern.slide.pixel_size import PixelSizeError, parse_mpp, plausible_mpp

MAX_SIDE_PX = 2_000_000
MAX_SIDE_MM = 150
SYNTHETIC_MARK = "Synthetic = napari-lacpattern"

_MAX_READ_PX = 4096
_SOLID_PX = 9
_HALVED = 2.9, 4.4  # The scales for which three taps on halved pixels stand in for the filter.
_LEVEL_TOLERANCE = 1.08  # A "20×" scan at 0.26 or 0.53 µm should not cost a level four times finer.


class UnreadError(UserError):
    """Part of a slide could not be read. The rest may be fine."""


class Slide:
    """An open slide. Pixels are as stored: no ICC profile is applied, for display or for models."""

    def __init__(self, path: Path | str, mpp: float | str | None = None) -> None:
        self.path = Path(path).absolute()
        given = None if mpp is None else parse_mpp(mpp)
        self.reader = open_reader(self.path)
        # A thread may still be reading when its owner moves on, so the last user closes the file.
        self._close = weakref.finalize(self, self.reader.close)
        self.width, self.height = self.reader.level_sizes[0]
        if max(self.width, self.height) > MAX_SIDE_PX:
            raise UserError(f"{self.path}: more than {MAX_SIDE_PX:,} pixels a side")
        self.mpp = given or plausible_mpp(self.reader.stated_mpp)
        self.downsamples = self.reader.downsamples
        self.left_out = tuple(self.reader.left_out)
        """Phrases for what the file holds that is in none of its scenes, such as focal planes."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._close()

    @cached_property
    def identity(self) -> str:
        """It follows the scan's size and pixels, and no name, description or label."""
        with self._reading():
            return identity((self.width, self.height), self.reader.samples())

    @cached_property
    def fingerprint(self) -> str:
        """The key of its review: its identity, unless a workspace sets the key that it knows."""
        return self.identity

    @cached_property
    def released_fingerprint(self) -> str | None:
        """The key that version 0.1 gave the file, or None if that read another image of it."""
        with self._reading():
            return self.reader.released_fingerprint()

    @property
    def is_synthetic(self) -> bool:
        return SYNTHETIC_MARK in self.reader.description

    @cached_property
    def is_brightfield(self) -> bool:
        """False for fluorescence, where most of what was scanned is dark."""
        level = len(self.downsamples) - 1
        whole = Box.of(self.reader.level_sizes[level][::-1])
        middle = Box.of((0, 0), whole.bottom // 2, whole.right // 2).grown(768).clipped(whole)
        try:
            brightest = self._read_stored(level, middle)[::4, ::4].max(axis=2)
        except UnreadError:
            return True
        scanned = brightest[brightest > 0]
        return not scanned.size or bool(np.percentile(scanned, 75) > 100)

    def require_mpp(self) -> float:
        if self.mpp is None:
            stated = self.reader.stated_mpp[0]
            cause = f"an implausible pixel size ({stated!s:.8} µm)" if stated else "no pixel size"
            raise PixelSizeError(self.path, f"the file gives {cause}")
        if max(self.width, self.height) * self.mpp > MAX_SIDE_MM * 1000:
            cause = f"a pixel size of {self.mpp:g} µm would make it over {MAX_SIDE_MM} mm a side"
            raise PixelSizeError(self.path, cause)
        return self.mpp

    @property
    def extent(self) -> Rect:
        mpp = self.require_mpp()
        return Rect(0, 0, self.width * mpp, self.height * mpp)

    def read(self, box: Box, mpp: float, *, mirror: bool = False, roughly: bool = False) -> Bytes:
        """RGB pixels of `box` in the slide resampled to `mpp`. Adjacent boxes join seamlessly.

        Beyond the edge is glass or, with `mirror`, the slide's reflection: a network then sees
        tissue around the rim of a cropped field, as it would on the whole slide.

        `roughly` allows pixels that are a grey level or so off, where those come sooner.
        """
        return self.read_scaled(box, mpp / self.require_mpp(), mirror=mirror, roughly=roughly)

    def read_scaled(
        self, box: Box, downsample: float, *, mirror: bool = False, roughly: bool = False
    ) -> Bytes:
        """Like `read`, for a scale in level-0 pixels, which needs no pixel size."""
        inside = box.clipped(Box.of(self.shape_at(downsample)))
        if inside.is_empty:
            return np.full((*box.shape, 3), 255, np.uint8)
        fine_enough = [d for d in self.downsamples if d <= downsample * _LEVEL_TOLERANCE]
        level = self.downsamples.index(max(fine_enough, default=1))
        scale = downsample / self.downsamples[level]
        side = max(1, int(_MAX_READ_PX / scale))
        halves = roughly and _HALVED[0] <= scale <= _HALVED[1] and self.reader.can_halve(level)
        resample = self._resample_halves if halves else self._resample
        if max(inside.shape) <= side:
            pixels = resample(level, inside, scale)
        else:
            pixels = np.empty((*inside.shape, 3), np.uint8)
            for part in inside.tiles(side):
                pixels[part.within(inside)] = resample(level, part, scale)
        return _padded(pixels, inside, box, cv2.BORDER_REFLECT if mirror else cv2.BORDER_CONSTANT)

    def shape_at(self, downsample: float) -> tuple[int, int]:
        return max(1, round(self.height / downsample)), max(1, round(self.width / downsample))

    def _resample(self, level: int, box: Box, scale: float) -> Bytes:
        if abs(scale - 1) < 1e-9:
            return self._read_level(level, box)
        wanted = box.rect(scale)
        source = wanted.cells(1).grown(math.ceil(scale) + 1)  # Room for the filter.
        within = np.subtract(wanted, (source.left, source.top) * 2)
        # Pillow's antialiased bilinear filter is what published models were trained with.
        # It takes four bytes a pixel as they are, but copies three slowly.
        padded = cv2.cvtColor(self._read_level(level, source), cv2.COLOR_RGB2RGBA)
        image = Image.frombuffer("RGBX", source.shape[::-1], padded, "raw", "RGBX", 0, 1)
        resized = image.resize(box.shape[::-1], Image.Resampling.BILINEAR, tuple(within))
        return np.asarray(cv2.cvtColor(np.asarray(resized), cv2.COLOR_RGBA2RGB))

    def _resample_halves(self, level: int, box: Box, scale: float) -> Bytes:
        """From pixels of twice the size, with as much blur in all as Pillow's filter has."""
        step = scale / 2
        wanted = box.rect(step)
        source = wanted.cells(1).grown(2)
        # Variances add up: this is Pillow's, less what halving and interpolating have given.
        lacking = step**2 / 6 - 3 / 16
        taps = np.array([lacking / 2, 1 - lacking, lacking / 2], np.float32)
        blurred = cv2.sepFilter2D(self._read_level(level, source, halved=True), -1, taps, taps)
        x, y = np.subtract(wanted[:2], (source.left, source.top)) + (step - 1) / 2
        to_source = np.array([(step, 0, x), (0, step, y)])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(blurred, to_source, box.shape[::-1], flags=flags))

    def _read_level(self, level: int, box: Box, *, halved: bool = False) -> Bytes:
        whole = Box.of([side // (1 + halved) for side in self.reader.level_sizes[level][::-1]])
        inside = box.clipped(whole)
        if inside.is_empty:
            return np.full((*box.shape, 3), 255, np.uint8)
        pixels = self._read_stored(level, inside, halved=halved)
        sample = pixels[::_SOLID_PX, ::_SOLID_PX]
        if not (sample[..., 0] | sample[..., 1] | sample[..., 2]).all() and self.is_brightfield:
            _whiten_unscanned(pixels)
        return _padded(pixels, inside, box, cv2.BORDER_REPLICATE)

    def _read_stored(self, level: int, box: Box, *, halved: bool = False) -> Bytes:
        with self._reading():
            return (self.reader.read_halved if halved else self.reader.read)(level, box)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each codec has errors of its own.
            cause = f"{self.reader.name}: {one_line(error)}"
            raise UnreadError(f"{self.path}: part of it cannot be read ({cause})") from error


def _padded(pixels: Bytes, inside: Box, box: Box, border: int) -> Bytes:
    if inside == box:
        return pixels
    top, left, bottom, right = (abs(a - b) for a, b in zip(inside, box, strict=True))
    return np.asarray(cv2.copyMakeBorder(pixels, top, bottom, left, right, border, value=[255] * 3))


def _whiten_unscanned(pixels: Bytes) -> None:
    """Areas that were never scanned decode as solid black, which no stain or pen gives."""
    black = cv2.inRange(pixels, np.zeros(3), np.zeros(3))
    square = np.ones((_SOLID_PX, _SOLID_PX), np.uint8)
    pixels[cv2.morphologyEx(black, cv2.MORPH_OPEN, square) > 0] = 255
