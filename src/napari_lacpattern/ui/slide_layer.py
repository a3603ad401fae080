"""A slide as the data of an image layer."""

from __future__ import annotations

from typing import Any

from napari_lacpattern.errors import legible
from napari_lacpattern.slide.pyramid import pyramid
from napari_lacpattern.slide.slide import Slide
from napari_lacpattern.ui.view import placement

SLIDE_PATH = "lacpattern_slide"
"""The key of an image layer's metadata that marks it as a slide."""


def slide_layer(slide: Slide) -> tuple[Any, ...]:
    options = {
        "name": legible(slide.path.name),
        "rgb": True,
        "multiscale": True,
        "contrast_limits": (0, 255),
        "interpolation2d": "linear",
        "cache": False,  # The pyramid has its own; napari's grows to a quarter of the memory.
        "metadata": {SLIDE_PATH: str(slide.path)},
        **placement(slide.mpp),
    }
    return pyramid(slide), options, "image"
