"""File > Save Selected Layers, for the map's layer. It writes the corrections alone."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from napari_lacpattern.errors import UserError


def _write(format: str, path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    from napari_lacpattern.annotations.transfer import export_annotations
    from napari_lacpattern.ui.overlay import REVIEW

    find_review = attributes["metadata"].get(REVIEW)
    if find_review is None or (review := find_review()) is None:
        raise UserError(f"{attributes['name']}: not the growth pattern map of an open slide")
    export_annotations(review, Path(path), format)
    return [path]


write_geojson = partial(_write, "geojson")
write_imagescope = partial(_write, "imagescope")
write_asap = partial(_write, "asap")
