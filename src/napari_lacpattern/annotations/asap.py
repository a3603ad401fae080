"""ASAP's XML: outlines in named groups. It has no holes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement

import shapely
from shapely import MultiPolygon, Polygon

from napari_lacpattern.annotations import xml_files
from napari_lacpattern.annotations.shapes import (
    NO_AREA,
    Remark,
    Shape,
    enclosed_by,
    polygons_of,
    rectangle,
)
from napari_lacpattern.classes import Label

SIGNATURE = xml_files.root_signature(b"ASAP_Annotations")

_NO_GROUP = "None"
_AREA_TYPES = ("polygon", "spline", "rectangle")
_HAIRLINE_PX = 1e-6


def read(data: bytes) -> Iterator[Shape]:
    for annotation in xml_files.parse(data).iterfind(".//Annotation"):
        yield _label(annotation), _area(annotation)


def _label(annotation: Element) -> str:
    """The group or, outside any, a name other than ASAP's own "Annotation 1"."""
    group = annotation.get("PartOfGroup", "")
    if group not in ("", _NO_GROUP):
        return group
    name = annotation.get("Name", "")
    return "" if re.fullmatch(r"Annotation \d+", name) else name


def _area(annotation: Element) -> Polygon | MultiPolygon:
    kind = annotation.get("Type", "").strip().lower()
    if kind not in _AREA_TYPES:
        return NO_AREA
    vertices = annotation.findall("Coordinates/Coordinate")
    vertices.sort(key=lambda vertex: xml_files.number(vertex, "Order", default="0"))
    points = xml_files.points_of(vertices)
    return enclosed_by(rectangle(points) if kind == "rectangle" and len(points) == 2 else points)


def write(regions: Mapping[Label, MultiPolygon], mpp: float, remarks: Sequence[Remark]) -> bytes:
    root = Element("ASAP_Annotations")
    annotations = SubElement(root, "Annotations")
    groups = SubElement(root, "AnnotationGroups")
    for label, region in regions.items():
        group = SubElement(
            groups, "Group", Name=label.text, PartOfGroup=_NO_GROUP, Color=label.colour
        )
        SubElement(group, "Attributes")
        for polygon in region.geoms:
            for piece in _cut_open(polygon):
                _add_annotation(annotations, piece, label)
    for text, points in remarks:
        kind = "Measurement" if len(points) == 2 else "Dot"
        options = {"Name": xml_files.as_text(text), "Type": kind, "PartOfGroup": _NO_GROUP}
        _add_points(SubElement(annotations, "Annotation", options, Color="#000000"), points)
    return xml_files.serialise(root)


def _cut_open(polygon: Polygon) -> Iterator[Polygon]:
    """Pieces without holes. A vertical cut through the middle hole halves the holes left."""
    extents = shapely.bounds(shapely.get_rings(polygon)[1:])
    # Floating point cannot place a cut inside a hairline, so such a hole is filled.
    centres = sorted((x0 + x1) / 2 for x0, _, x1, _ in extents if x1 - x0 > _HAIRLINE_PX)
    if not centres:
        yield Polygon(polygon.exterior)
        return
    cut = centres[len(centres) // 2]
    left, top, right, bottom = polygon.bounds
    for side in (left - 1, right + 1):
        for piece in polygons_of(polygon.intersection(shapely.box(side, top - 1, cut, bottom + 1))):
            yield from _cut_open(piece)


def _add_annotation(annotations: Element, polygon: Polygon, label: Label) -> None:
    annotation = SubElement(
        annotations,
        "Annotation",
        Name=f"Annotation {len(annotations)}",
        Type="Polygon",
        PartOfGroup=label.text,
        Color=label.colour,
    )
    _add_points(annotation, shapely.get_coordinates(polygon)[:-1].tolist())


def _add_points(annotation: Element, points: Sequence[tuple[float, float]]) -> None:
    coordinates = SubElement(annotation, "Coordinates")
    for order, (x, y) in enumerate(points):
        SubElement(coordinates, "Coordinate", {"Order": str(order), **xml_files.position(x, y)})
