"""What TIFF files state about scale and focus, in each maker's own place."""

from __future__ import annotations

import math
import re
from typing import Any

from defusedxml.ElementTree import fromstring
from tifffile import RESUNIT, TiffFile, TiffPage

from napari_lacpattern.slide.pixel_size import plausible_mpp
from napari_lacpattern.slide.tiles import Page

Mpp = tuple[object, object]

_UNKNOWN: Mpp = None, None
_TAG_UNITS_UM = {
    RESUNIT.INCH: 25400.0,
    RESUNIT.CENTIMETER: 10000.0,
    RESUNIT.MILLIMETER: 1000.0,
    RESUNIT.MICROMETER: 1.0,
}
_OME_UNITS_UM = {"nm": 1e-3, "µm": 1, "μm": 1, "um": 1, "mm": 1e3, "cm": 1e4, "m": 1e6}
_NDPI_FOCUS = 65424


def description(page: TiffPage) -> str:
    text = page.tags.valueof("ImageDescription", "")
    return text.decode("latin-1") if isinstance(text, bytes) else str(text)


def stated_pixel_sizes(tiff: TiffFile) -> list[Mpp]:
    """For each series, the most believable of the places where it may be stated."""
    ome = fromstring(tiff.ome_metadata).findall(".//{*}Pixels") if _is(tiff, "ome") else []
    sizes = []
    for series in tiff.series:
        page = series.keyframe
        places = [tag_mpp(page), _described_mpp(page)]
        if series.kind == "svs":
            places.reverse()
        elif series.kind == "ome":
            places.insert(0, _take_ome_mpp(ome, page))
        elif page.is_philips and (spacings := _philips_spacings(tiff, ".//")):
            places.insert(0, spacings[0])
        stated = [place for place in places if place != _UNKNOWN]
        # A size that the maker's own field gets wrong is not made up for by a default in the tags.
        if series.kind not in ("svs", "ome", "philips"):
            stated.sort(key=lambda place: plausible_mpp(place) is None)
        sizes.append(stated[0] if stated else _UNKNOWN)
    return sizes


def stated_scale(tiff: TiffFile, base: TiffPage, page: TiffPage, level: int) -> float:
    """How many of the base's pixels make one of the page's, or NaN."""
    sizes = [tag_mpp(base), tag_mpp(page)]
    if _is(tiff, "philips"):
        spacings = _philips_spacings(tiff, ".//DataObject[@ObjectType='PixelDataRepresentation']/")
        sizes = [spacings[0], spacings[level]]
    fine, coarse = (size[0] for size in sizes)
    return coarse / fine if isinstance(fine, float) and isinstance(coarse, float) else math.nan


def focus_offset(page: Page | None) -> float:
    """How far a focal plane is from where the scanner focused."""
    if not isinstance(page, TiffPage):
        return math.inf
    found = re.search(r"\|\s*OffsetZ\s*=\s*-?(\d+(\.\d+)?)", description(page))
    return float(found[1]) if found else abs(float(page.tags.valueof(_NDPI_FOCUS, math.inf)))


def tag_mpp(page: TiffPage) -> Mpp:
    unit = _TAG_UNITS_UM.get(page.tags.valueof("ResolutionUnit"))
    x, y = (page.tags.valueof(f"{axis}Resolution", (0, 0)) for axis in "XY")
    return (unit / (x[0] / x[1]), unit / (y[0] / y[1])) if unit and all([*x, *y]) else _UNKNOWN


def _is(tiff: TiffFile, kind: str) -> bool:
    return tiff.series[0].kind == kind


def _described_mpp(page: TiffPage) -> Mpp:
    """Aperio's field, which other makers copy. The last counts, as editors append theirs."""
    found = re.findall(r"(?:^|[|;\n])\s*MPP\s*=\s*([^|;\s\0]+)", description(page))
    return (found[-1], found[-1]) if found else _UNKNOWN


def _take_ome_mpp(unclaimed: list[Any], page: TiffPage) -> Mpp:
    """tifffile keeps the XML's order, but skips the images whose pixels are elsewhere."""
    size = [str(page.imagewidth), str(page.imagelength)]
    pixels = next((p for p in unclaimed if [p.get("SizeX"), p.get("SizeY")] == size), None)
    if pixels is None:
        return _UNKNOWN
    unclaimed.remove(pixels)
    try:
        width, height = (
            float(pixels.attrib[key]) * _OME_UNITS_UM[pixels.get(f"{key}Unit", "µm")]
            for key in ("PhysicalSizeX", "PhysicalSizeY")
        )
    except (KeyError, ValueError):
        return _UNKNOWN
    return width, height


def _philips_spacings(tiff: TiffFile, under: str) -> list[Mpp]:
    found = fromstring(tiff.philips_metadata).findall(
        f"{under}Attribute[@Name='DICOM_PIXEL_SPACING']"
    )
    pairs = [element.text.replace('"', "").split() for element in found if element.text]
    return [(float(across) * 1000, float(down) * 1000) for down, across in pairs]
