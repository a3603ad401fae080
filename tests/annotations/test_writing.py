import json
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely
from shapely import MultiPolygon, Point, box

from napari_lacpattern.annotations.formats import FORMATS, read_annotations, write_annotations
from napari_lacpattern.annotations.raster import to_region
from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError


def ring(outer, inner):
    return Point(100, 100).buffer(outer) - Point(101, 99).buffer(inner)


TARGET = MultiPolygon([ring(90, 70), ring(50, 30), Point(100, 100).buffer(10)])


@pytest.fixture
def write(tmp_path):
    def write(format, regions):
        path = tmp_path / f"out{FORMATS[format].suffix}"
        write_annotations(path, format, regions, mpp=0.25)
        return path

    return write


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("seed", range(4))
def test_holes_islands_and_diagonal_contacts_survive(write, format, seed):
    mask = np.random.default_rng(seed).random((20, 25)) < 0.7
    regions = {
        Label.SOLID: to_region(mask, 31.746),
        Label.NON_TUMOUR: to_region(~mask, 31.746),
        Label.ACINAR: TARGET,
    }
    back = read_annotations(write(format, {**regions, Label.LEPIDIC: MultiPolygon()}))
    assert (back.format, back.skipped) == (format, 0)
    assert list(back.regions) == ["solid", "non-tumour", "acinar"]
    for label, region in regions.items():
        assert (back.regions[label.text] ^ region).area < 1e-6
        assert len(back.regions[label.text].geoms) == len(region.geoms)


@pytest.mark.parametrize("format", FORMATS)
def test_no_regions(write, format):
    assert read_annotations(write(format, {})).regions == {}


def test_qupath_gets_its_schema_and_valid_rings(write):
    overlapping = MultiPolygon([box(0, 0, 2, 2), box(1, 1, 3, 3)])
    (feature,) = json.loads(write("geojson", {Label.SOLID: overlapping}).read_bytes())["features"]
    assert feature["properties"] == {
        "objectType": "annotation",
        "classification": {"name": "solid", "color": list(Label.SOLID.rgb)},
    }
    (shell,) = feature["geometry"]["coordinates"]
    assert shell[0] == shell[-1]
    assert shapely.Polygon(shell).is_valid
    assert shapely.Polygon(shell).area == 7


def test_imagescope_gets_the_pixel_size_and_a_windows_colour(write):
    root = ElementTree.parse(write("imagescope", {Label.ACINAR: TARGET})).getroot()
    red, green, blue = Label.ACINAR.rgb
    assert float(root.get("MicronsPerPixel")) == 0.25
    assert int(root[0].get("LineColor")) == red + 256 * green + 65536 * blue


def test_asap_gets_simple_outlines_in_declared_groups(write):
    root = ElementTree.parse(write("asap", {Label.ACINAR: TARGET})).getroot()
    pieces = [
        shapely.Polygon([(float(v.get("X")), float(v.get("Y"))) for v in outline])
        for outline in root.iter("Coordinates")
    ]
    assert shapely.is_valid(pieces).all()
    assert shapely.area(pieces).sum() == pytest.approx(TARGET.area)
    # ASAP loads nothing from a file that uses a group without declaring it.
    assert [group.get("Name") for group in root.iter("Group")] == ["acinar"]


def test_refusals(tmp_path):
    with pytest.raises(UserError, match="'svg' is not a format"):
        write_annotations(tmp_path / "out", "svg", {}, mpp=1)
    with pytest.raises(UserError, match="cannot write"):
        write_annotations(tmp_path, "asap", {}, mpp=1)
