"""Aperio ImageScope's XML: layers (`Annotation`) of regions, where a negative region is a hole."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement

import numpy as np
import shapely
from shapely import MultiPolygon, Polygon

from napari_lacpattern.annotations import limits, xml_files
from napari_lacpattern.annotations.shapes import (
    NO_AREA,
    Points,
    Remark,
    Shape,
    enclosed_by,
    rectangle,
    union,
)
from napari_lacpattern.classes import Label, find_class

SIGNATURE = xml_files.root_signature(b"Annotations")

_FREEHAND, _RECTANGLE, _ELLIPSE, _ARROW, _RULER = range(5)
_ARROW_UM = 50
_ELLIPSE_VERTICES = 360  # loses 0.005% of the area
_DRAWN_LAYER = "4"


def read(data: bytes) -> Iterator[Shape]:
    for layer in xml_files.parse(data).iterfind("Annotation"):
        yield from _layer_shapes(layer)


def _layer_shapes(layer: Element) -> Iterator[Shape]:
    layer_names = [layer.get("Name", ""), *_attribute_texts(layer)]
    positives, negatives = [], []
    for region in layer.iterfind(".//Region"):
        area = _area(region)
        if area.is_empty:
            yield "", NO_AREA
        elif xml_files.number(region, "NegativeROA", default="0"):
            negatives.append(area)
        else:
            names = [*layer_names, region.get("Text", ""), *_attribute_texts(region)]
            positives.append((_label(names), area))
    if not positives:
        yield from [("", NO_AREA)] * len(negatives)
    tree = shapely.STRtree(negatives)
    for label, area in positives:
        touching = tree.geometries[tree.query(area, predicate="intersects")]
        holes = [hole for hole in touching if not _is_island(area, hole)]
        yield label, area.difference(union(holes)) if holes else area


def _is_island(area: Polygon | MultiPolygon, hole: Polygon | MultiPolygon) -> bool:
    return bool(hole.covers(area) and not hole.equals(area))


def _attribute_texts(element: Element) -> list[str]:
    """People type a label as an attribute's value, or over its default name."""
    attributes = element.findall("Attributes/Attribute")
    names = [attribute.get("Name", "") for attribute in attributes]
    values = [attribute.get("Value", "") for attribute in attributes]
    return values + [name for name in names if name != "Description"]


def _label(names: list[str]) -> str:
    """The first name that is a class, else the first that is not ImageScope's own "Layer 1"."""
    return min(
        (name for name in names if name.strip()),
        key=lambda name: (find_class(name) is None, bool(re.fullmatch(r"Layer \d+", name))),
        default="",
    )


def _area(region: Element) -> Polygon | MultiPolygon:
    kind = xml_files.number(region, "Type", default="0")
    if kind not in (_FREEHAND, _RECTANGLE, _ELLIPSE):
        return NO_AREA
    points = xml_files.points_of(region.iterfind(".//Vertex"))
    # The type alone does not tell: there are "rectangles" with thousands of vertices.
    if len(points) == 2 and kind != _FREEHAND:
        limits.check_coordinates(points)
        points = _ellipse(points) if kind == _ELLIPSE else rectangle(points)
    return enclosed_by(points)


def _ellipse(corners: Points) -> Points:
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_VERTICES, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return np.asarray(corners.mean(axis=0) + circle * np.ptp(corners, axis=0) / 2)


def write(regions: Mapping[Label, MultiPolygon], mpp: float, remarks: Sequence[Remark]) -> bytes:
    root = Element("Annotations", MicronsPerPixel=f"{mpp:.6f}")
    for label, region in regions.items():
        outlines = _add_layer(root, label.text, label.rgb)
        for polygon in region.geoms:
            _add_region(outlines, polygon.exterior, mpp, negative=False)
            for hole in polygon.interiors:
                _add_region(outlines, hole, mpp, negative=True)
    if remarks:
        lines = _add_layer(root, "Pins and ruler lines", (0, 0, 0))
        for remark in remarks:
            _add_remark(lines, remark, mpp)
    return xml_files.serialise(root)


def _add_layer(root: Element, name: str, rgb: tuple[int, int, int]) -> Element:
    """Returns the element for its regions."""
    layer = SubElement(
        root,
        "Annotation",
        Id=str(len(root) + 1),
        Name=name,
        ReadOnly="0",
        Type=_DRAWN_LAYER,
        LineColor=str(int.from_bytes(rgb, "little")),
        Visible="1",
    )
    SubElement(layer, "Attributes")
    regions = SubElement(layer, "Regions")
    SubElement(layer, "Plots")
    return regions


def _add_remark(lines: Element, remark: Remark, mpp: float) -> None:
    """ImageScope has no point with a text, so a pin is a short arrow that starts at it."""
    (x, y), *others = remark.points
    ends = [(x, y), *(others or [(x + _ARROW_UM / mpp, y - _ARROW_UM / mpp)])]
    region_id, length = str(len(lines) + 1), math.dist(*ends)
    region = SubElement(
        lines,
        "Region",
        Id=region_id,
        Type=str(_RULER if others else _ARROW),
        Length=f"{length:.1f}",
        LengthMicrons=f"{length * mpp:.1f}",
        Text=xml_files.as_text(remark.text),
        NegativeROA="0",
        Analyze="0",
        DisplayId=region_id,
    )
    _add_vertices(region, ends)


def _add_region(outlines: Element, ring: shapely.LinearRing, mpp: float, *, negative: bool) -> None:
    region_id = str(len(outlines) + 1)
    area = Polygon(ring).area
    region = SubElement(
        outlines,
        "Region",
        Id=region_id,
        Type=str(_FREEHAND),
        Length=f"{ring.length:.1f}",
        Area=f"{area:.1f}",
        LengthMicrons=f"{ring.length * mpp:.1f}",
        AreaMicrons=f"{area * mpp**2:.1f}",
        Text="",
        NegativeROA=str(int(negative)),
        Analyze="1",
        DisplayId=region_id,
    )
    _add_vertices(region, shapely.get_coordinates(ring).tolist())


def _add_vertices(region: Element, points: Sequence[tuple[float, float]]) -> None:
    SubElement(region, "Attributes")
    vertices = SubElement(region, "Vertices")
    for x, y in points:
        SubElement(vertices, "Vertex", xml_files.position(x, y), Z="0")
