"""Giving a multiscale layer other data, which costs napari a tenth of what a new layer does."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from napari.layers import Layer

from napari_lacpattern.geometry import Bytes

_OF_THE_DATA = "name", "metadata", "units", "scale", "translate", "visible"
"""The user's other settings, such as gamma, stay."""


def refill(layer: Layer, data: Any, options: Mapping[str, Any]) -> None:
    for name in _OF_THE_DATA:
        # Each change has napari work out the whole scene again.
        if name in options and not np.array_equal(getattr(layer, name), options[name]):
            setattr(layer, name, options[name])
    layer.data = data


def empty(layer: Layer) -> None:
    """A layer that was only hidden would show its last picture again, until the next is read."""
    layer.data = nothing(*layer.data.shape[2:])


def nothing(*channels: int) -> list[Bytes]:
    """napari takes a list of one array for no pyramid."""
    return [np.zeros((side, side, *channels), np.uint8) for side in (2, 1)]
