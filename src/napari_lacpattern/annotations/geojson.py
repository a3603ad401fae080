"""QuPath's GeoJSON: reads the schemas since 0.2, writes that of 0.4 and later."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import shapely
from shapely import MultiPolygon, Polygon

from napari_lacpattern.annotations import limits
from napari_lacpattern.annotations.shapes import (
    DETECTION,
    NO_AREA,
    Points,
    Remark,
    Shape,
    enclosed_by,
    union,
)
from napari_lacpattern.classes import Label

SIGNATURE = re.compile(
    rb"""[^<\w]*?[\[{] (?:
        .*? "type" \s*:\s* "(?:Feature|Geometry|(?:Multi)?(?:Polygon|LineString|Point)")
        | .*? "coordinates" \s*:\s* \[\s*\[\s*\[  # with sorted keys, the type comes last
        | \s*\]\s*\Z  # an export of no objects
    )""",
    re.VERBOSE | re.DOTALL,
)
_DETECTION_KIND = re.compile("(?i)(path)?(cell|detection|tile)(object)?")


def read(data: bytes) -> Iterator[Shape]:
    try:
        document = json.loads(data)
    except RecursionError:
        raise ValueError(f"objects are nested more than {limits.MAX_NESTING} deep") from None
    except ValueError as error:
        raise ValueError(f"not valid JSON: {error}") from error
    return _shapes(document, label="", depth=0)


def _shapes(node: object, label: str, depth: int) -> Iterator[Shape]:
    limits.check_nesting(depth)
    match node:
        case (
            [*members]
            | {"type": "FeatureCollection", "features": [*members]}
            | {"type": "GeometryCollection", "geometries": [*members]}
        ):
            for member in members:
                yield from _shapes(member, label, depth + 1)
        case {"type": "Feature", **feature}:
            yield from _feature_shapes(feature, depth + 1)
        case {"type": "Polygon", "coordinates": [*rings]}:
            yield label, _polygon(rings)
        case {"type": "MultiPolygon", "coordinates": [*polygons]}:
            for rings in polygons or [[]]:
                yield label, _polygon(rings)
        case None | {"type": "Point" | "MultiPoint" | "LineString" | "MultiLineString"}:
            yield label, NO_AREA
        case _:
            raise ValueError(f"not a GeoJSON feature or geometry: {node!r:.60}")


def _feature_shapes(feature: dict[Any, Any], depth: int) -> Iterator[Shape]:
    properties = feature.get("properties") or {}
    if not isinstance(properties, dict):
        raise ValueError(f"a feature's properties are not an object: {properties!r:.60}")
    if _is_detection(feature, properties):
        yield DETECTION
    else:
        yield from _shapes(feature.get("geometry"), _label(properties), depth)
    yield from _shapes(properties.get("childObjects") or [], "", depth)


def _is_detection(feature: dict[Any, Any], properties: dict[str, Any]) -> bool:
    """QuPath 0.2 gives an object's kind as its id, and 0.3 as `object_type`."""
    kind = properties.get("objectType") or properties.get("object_type") or feature.get("id")
    return "nucleusGeometry" in feature or bool(_DETECTION_KIND.fullmatch(str(kind)))


def _label(properties: dict[str, Any]) -> str:
    """The object's class or, as many people name objects and never classify them, its name."""
    match properties.get("classification") or properties.get("name") or "":
        case {"names": [*names]} | [*names]:
            return ": ".join(map(str, names))  # as QuPath shows a derived class
        case {"name": str(name)} | str(name):
            return name
        case {"name": int(number)} | int(number):
            return str(number)
        case {"name": None}:
            return ""
        case other:
            raise ValueError(f"not a class or a name: {other!r:.60}")


def _polygon(rings: object) -> Polygon | MultiPolygon:
    if not isinstance(rings, list):
        raise ValueError(f"a polygon is not a list of rings: {rings!r:.60}")
    shell, *holes = [enclosed_by(_points(ring)) for ring in rings] or [NO_AREA]
    return shell.difference(union(holes)) if holes else shell


def _points(ring: Any) -> Points:
    try:
        return np.array([(x, y) for x, y, *_ in ring], dtype=float).reshape(len(ring), 2)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"a ring is not a list of [x, y] pairs: {ring!r:.60}") from None


def write(regions: Mapping[Label, MultiPolygon], mpp: float, remarks: Sequence[Remark]) -> bytes:
    """One annotation a polygon, so that each can be selected and changed by itself."""
    features = [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(polygon),
            "properties": {
                "objectType": "annotation",
                "classification": {"name": label.text, "color": label.rgb},
            },
        }
        for label, region in regions.items()
        for polygon in shapely.orient_polygons(region).geoms
    ]
    features += [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(
                shapely.LineString(points) if len(points) == 2 else shapely.Point(points)
            ),
            "properties": {"objectType": "annotation", "name": text},
        }
        for text, points in remarks
    ]
    collection = {"type": "FeatureCollection", "features": features}
    return json.dumps(collection, separators=(",", ":")).encode()
