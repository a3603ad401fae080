"""Reading and writing annotation files. A new format is one module and one line in `FORMATS`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import shapely
from shapely import MultiPolygon
from shapely.errors import GEOSException

from napari_lacpattern.annotations import asap, geojson, imagescope, limits, packed
from napari_lacpattern.annotations.shapes import Annotations, Remark, Shape, polygons_of
from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.files import require_replaceable, write_export

_HEAD_BYTES = 65_536


@dataclass(frozen=True)
class Format:
    title: str
    suffix: str
    signature: re.Pattern[bytes]
    """Matches the start of a file in this format."""
    reader: Callable[[bytes], Iterable[Shape]]
    """Raises ValueError for bad input."""
    writer: Callable[[Mapping[Label, MultiPolygon], float, Sequence[Remark]], bytes]
    """Takes valid regions that are not empty, µm per pixel, and pins and ruler lines."""


FORMATS = {
    "geojson": Format("QuPath GeoJSON", ".geojson", geojson.SIGNATURE, geojson.read, geojson.write),
    "imagescope": Format(
        "ImageScope XML", ".xml", imagescope.SIGNATURE, imagescope.read, imagescope.write
    ),
    "asap": Format("ASAP XML", ".xml", asap.SIGNATURE, asap.read, asap.write),
}

# QuPath 0.2 had no export command, and people's scripts saved GeoJSON as .json.
SUFFIXES = frozenset({".json", *(format.suffix for format in FORMATS.values())})
READ_SUFFIXES = SUFFIXES | packed.SUFFIXES


def is_annotation_file(path: Path) -> bool:
    """Whether the suffix and the first bytes are those of a known format. Cheap; never raises."""
    try:
        return path.suffix.lower() in READ_SUFFIXES and _format_of(path) is not None
    except (OSError, ValueError):
        return False


def read_annotations(path: Path) -> Annotations:
    """Read a file in any known format, whatever its suffix."""
    try:
        format = _format_of(path)
        if format is None:
            titles = ", ".join(known.title for known in FORMATS.values())
            raise ValueError(f"not an annotation file in a known format ({titles})")
        data = packed.read_unpacked(path, limits.MAX_BYTES + 1)
        limits.check_size(data)
        return Annotations.collect(FORMATS[format].reader(data), format)
    except (OSError, ValueError, GEOSException) as error:
        raise UserError(f"{path}: {one_line(error)}") from error


def write_annotations(
    path: Path,
    format: str,
    regions: Mapping[Label, MultiPolygon],
    *,
    mpp: float,
    remarks: Sequence[Remark] = (),
    force: bool = False,
) -> None:
    """Write regions, given in level-0 pixels, with their classes' names and colours."""
    if format not in FORMATS:
        raise UserError(f"{path}: {format!r} is not a format; use one of {', '.join(FORMATS)}")
    data = annotation_bytes(format, regions, mpp, remarks)
    require_annotations_replaceable(path, force=force)
    write_export(path, data, force=force)


def annotation_bytes(
    format: str, regions: Mapping[Label, MultiPolygon], mpp: float, remarks: Sequence[Remark] = ()
) -> bytes:
    valid = {label: _valid(region) for label, region in regions.items()}
    drawn = {label: region for label, region in valid.items() if not region.is_empty}
    return FORMATS[format].writer(drawn, mpp, remarks)


def require_annotations_replaceable(path: Path, *, force: bool = False) -> None:
    """An annotation file may have any name, so a slip could name a slide. No force replaces one."""
    try:
        is_other = path.suffix.lower() not in SUFFIXES and path.is_file() and path.stat().st_size
        if is_other and _format_of(path) is None:
            raise UserError(f"{path}: not replaced, as it is not an annotation file")
    except ValueError as error:
        raise UserError(f"{path}: not replaced, as it is not an annotation file") from error
    except OSError as error:
        raise UserError(f"{path}: cannot write: {one_line(error)}") from error
    require_replaceable(path, force=force)


def _format_of(path: Path) -> str | None:
    # Without its zero bytes, UTF-16 matches the same signatures.
    head = packed.read_unpacked(path, _HEAD_BYTES).replace(b"\0", b"")
    return next((name for name, format in FORMATS.items() if format.signature.match(head)), None)


def _valid(region: MultiPolygon) -> MultiPolygon:
    """QuPath refuses a whole file for one invalid ring."""
    if not region.is_valid:
        region = shapely.make_valid(region, method="structure", keep_collapsed=False)
    return MultiPolygon(polygons_of(region))
