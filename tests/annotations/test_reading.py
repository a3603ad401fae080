import gzip
import itertools
import json
import math
import random
import re
import tracemalloc
import zipfile

import pytest
from shapely import MultiPolygon

from napari_lacpattern.annotations import limits
from napari_lacpattern.annotations.formats import is_annotation_file, read_annotations
from napari_lacpattern.annotations.transfer import import_annotations
from napari_lacpattern.errors import UserError
from napari_lacpattern.review.review import Review


def square(low, high):
    return [[low, low], [high, low], [high, high], [low, high]]


def polygon(*rings):
    return {"type": "Polygon", "coordinates": rings}


SQUARE = polygon(square(0, 10))


def feature(geometry=SQUARE, **properties):
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def region(points, attributes='Type="0"'):
    vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
    return f"<Region {attributes}><Vertices>{vertices}</Vertices></Region>"


def negative(points):
    return region(points, 'Type="0" NegativeROA="1"')


def layer(*regions, name="", attribute='Name="Description" Value=""'):
    attributes = f"<Attributes><Attribute {attribute}/></Attributes>"
    regions = "".join(regions)
    return f'<Annotation Name="{name}">{attributes}<Regions>{regions}</Regions></Annotation>'


def imagescope(*layers):
    return f"<Annotations>{''.join(layers)}</Annotations>"


def outline(points, kind="Polygon", group="None", name="Annotation 0", order=range(99)):
    rows = "".join(
        f'<Coordinate Order="{i}" X="{x}" Y="{y}"/>'
        for i, (x, y) in zip(order, points, strict=False)
    )
    attributes = f'Name="{name}" Type="{kind}" PartOfGroup="{group}"'
    return f"<Annotation {attributes}><Coordinates>{rows}</Coordinates></Annotation>"


def asap(*outlines):
    body = f"<Annotations>{''.join(outlines)}</Annotations>"
    return f'<?xml version="1.0"?>\n<ASAP_Annotations>{body}</ASAP_Annotations>'


@pytest.fixture
def save(tmp_path):
    def save(content, name="drawn.xml", encoding="utf-8"):
        path = tmp_path / name
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding)
        return path

    return save


@pytest.fixture
def read(save):
    def read(content, **options):
        annotations = read_annotations(save(content, **options))
        areas = {label: region.area for label, region in annotations.regions.items()}
        return areas, annotations.skipped

    return read


@pytest.mark.parametrize(
    "document",
    [
        SQUARE,
        feature(),
        [feature(), feature()],
        {"type": "FeatureCollection", "features": [feature()]},
        {"type": "GeometryCollection", "geometries": [SQUARE]},
        {"type": "Feature", "geometry": SQUARE, "properties": None},
        polygon([[x, y, 0] for x, y in square(0, 10)]),
    ],
)
def test_geojson_containers(read, document):
    assert read(document) == ({"": 100}, 0)


@pytest.mark.parametrize(
    ("properties", "label"),
    [
        ({"name": "first", "classification": {"name": "Tumor", "colorRGB": -1}}, "Tumor"),
        ({"classification": {"names": ["Tumor", "Solid"]}}, "Tumor: Solid"),
        ({"classification": "Solid"}, "Solid"),
        ({"name": "first", "classification": None}, "first"),
    ],
)
def test_geojson_labels(read, properties, label):
    assert read(feature(**properties)) == ({label: 100}, 0)


def test_geojson_holes_children_and_objects_without_area(read):
    holed = polygon(square(0, 10), square(2, 8), [[1, 1]])
    line = {"type": "LineString", "coordinates": square(0, 5)}
    parent = feature(holed, name="b", childObjects=[feature(name="a")])
    areas, skipped = read([parent, feature(line), feature(None), feature(polygon())])
    assert list(areas.items()) == [("b", 64), ("a", 100)]
    assert skipped == 3


@pytest.mark.parametrize("empty", ["[]", "<Annotations/>", asap()])
def test_a_file_of_no_objects(read, empty):
    assert read(empty) == ({}, 0)


def test_negative_regions_subtract_in_any_order_and_keep_islands(read):
    rings = (
        region(square(0, 20)),
        negative(square(2, 18)),
        region(square(5, 15)),
        negative(square(9, 11)),
    )
    for ordered in itertools.permutations(rings):
        assert read(imagescope(layer(*ordered))) == ({"": 400 - 256 + 100 - 4}, 0)


def test_negative_regions_stay_within_their_layer(read):
    trimmed = layer(region(square(0, 10)), negative(square(5, 50)), name="a")
    whole = layer(region(square(0, 10)), name="b")
    assert read(imagescope(trimmed, whole, layer(negative(square(1, 2))))) == (
        {"a": 75, "b": 100},
        1,
    )


@pytest.mark.parametrize(
    ("name", "attribute", "text", "label"),
    [
        ("BALT", 'Name="Description" Value="note"', "Test", "BALT"),
        ("", 'Name="Description" Value="CaP"', "", "CaP"),
        ("", 'Name="CaP" Value=""', "", "CaP"),
        ("Layer 2", 'Name="Description"', "odd", "odd"),
        ("Layer 2", 'Name="Description"', "", "Layer 2"),
        ("Second reader", 'Name="Description"', "Acinar", "Acinar"),
        ("Solid", 'Name="Description"', "Acinar", "Solid"),
    ],
)
def test_imagescope_labels(read, name, attribute, text, label):
    drawn = region(square(0, 10), f'Type="0" Text="{text}"')
    assert read(imagescope(layer(drawn, name=name, attribute=attribute))) == ({label: 100}, 0)


@pytest.mark.parametrize(
    ("kind", "points", "area"),
    [
        (1, [(30, 10), (10, 20)], 200),
        (1, [(0, 0), (10, 0), (0, 10)], 50),
        (2, [(30, 10), (10, 20)], math.pi * 10 * 5),
        (2, [(30, 10), (10, 10)], 0),
        (0, [(30, 10), (10, 20)], 0),
        (3, square(0, 10), 0),
        (4, square(0, 10), 0),
    ],
)
def test_imagescope_region_types(read, kind, points, area):
    expected = ({"": pytest.approx(area, rel=1e-4)}, 0) if area else ({}, 1)
    assert read(imagescope(layer(region(points, f'Type="{kind}"')))) == expected


def test_asap(read):
    document = asap(
        outline(square("0,5", "3,0"), group="commas", name="ignored"),
        outline([(0, 0), (4, 4), (4, 0), (0, 4)], "Spline", name="shuffled", order=[0, 2, 1, 3]),
        outline([(0, 0), (2, 3)], "Rectangle"),
        *(outline(square(0, 9), kind) for kind in ("Dot", "PointSet", "Measurement")),
    )
    assert read(document) == ({"commas": 6.25, "shuffled": 16, "": 6}, 3)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encodings(read, encoding):
    as_json = json.dumps(feature(name="lépidique"), ensure_ascii=False)
    for text in (as_json, asap(outline(square(0, 10), group="lépidique"))):
        assert read(text, encoding=encoding) == ({"lépidique": 100}, 0)


def scribble(count):
    choose = random.Random(0).random
    return [[choose(), choose()] for _ in range(count)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not an annotation file"),
        ({"features": [1], "type": "config"}, "not an annotation file"),
        ("<OME><Annotations/></OME>", "not an annotation file"),
        (json.dumps(SQUARE)[:-5], "not valid JSON"),
        (asap()[:-5], "not valid XML"),
        ('<?xml version="1.0" encoding="odd"?><Annotations/>', "not valid XML"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><Annotations>&b;</Annotations>', "entities"),
        ('<Annotations xmlns="urn:other"/>', "namespaces"),
        ([feature(), 3], "not a GeoJSON feature or geometry: 3"),
        ({"type": "Feature", "properties": [1]}, "properties"),
        (feature(classification={"color": 1}), "not a class"),
        (polygon([[1], [2], [3]]), "pairs"),
        (polygon(square(0, 10**400)), "pairs"),
        (polygon(square(0, math.nan)), "coordinate nan"),
        (polygon(square(0, 1e12)), "coordinate 1e+12"),
        (asap(outline(square(0, "1,234.5"))), "no number in X: '1,234.5'"),
        (imagescope(layer(region([(0, 0), ("inf", 1)], 'Type="2"'))), "coordinate inf"),
        (polygon(scribble(2000)), "crosses itself"),
        ("[" * 40 + json.dumps(SQUARE) + "]" * 40, "nested"),
        ("[" * 20_000 + json.dumps(SQUARE) + "]" * 20_000, "nested"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_one_line_with_the_file_and_the_cause(save, content, cause):
    path = save(content)
    with pytest.raises(UserError) as caught:
        read_annotations(path)
    assert re.fullmatch(f"{re.escape(str(path))}: .*{re.escape(cause)}.*", str(caught.value))


@pytest.mark.parametrize(("limit", "cause"), [("MAX_BYTES", "larger"), ("MAX_ITEMS", "vertices")])
def test_size_limits(read, monkeypatch, limit, cause):
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(UserError, match=cause):
        read(SQUARE)


def test_a_path_that_is_no_file(tmp_path):
    (tmp_path / "folder.xml").mkdir()
    for path in (tmp_path / "folder.xml", tmp_path / "missing.xml"):
        assert not is_annotation_file(path)
        with pytest.raises(UserError, match=path.name):
            read_annotations(path)


def test_only_annotation_files_are_claimed(save):
    assert is_annotation_file(save(SQUARE, "a.GeoJSON"))
    assert is_annotation_file(save(asap(), "a.xml"))
    assert not is_annotation_file(save(SQUARE, "a.txt"))
    assert not is_annotation_file(save({"mpp": 1, "classes": {}}, "dataset.json"))
    assert not is_annotation_file(save("<OME><Annotations/></OME>", "a.xml"))


SAMPLES = [
    json.dumps([feature(polygon(square(0, 9), square(2, 4)), classification={"name": "a"})]),
    imagescope(layer(region([(0, 0), (9, 9)], 'Type="2"'), negative(square(2, 4)))),
    asap(outline(square(0, 9)), outline([(1, 1), (20, 3)], "Rectangle")),
]
JUNK = ["", "null", "true", "[]", "{}", "[[]]", '"', "-1", "7", "1e-320", "1e999", "NaN", "<", "\n"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sample", SAMPLES, ids=["geojson", "imagescope", "asap"])
def test_damaged_files_are_read_or_refused(save, sample, rounds=400):
    chance = random.Random(0)
    tokens = re.findall(r"\[\d+, \d+\]|\w+|\W", sample)
    values = [i for i, token in enumerate(tokens) if len(token) > 1 or token.isdigit()]
    for _ in range(rounds):
        damaged = tokens.copy()
        for i in chance.sample(values, chance.randint(1, 3)):
            damaged[i] = chance.choice(JUNK + [tokens[i] for i in values])
        try:
            regions = read_annotations(save("".join(damaged))).regions.values()
        except UserError as error:
            assert len(str(error).splitlines()) == 1
        else:
            assert all(isinstance(region, MultiPolygon) and region.is_valid for region in regions)


@pytest.mark.parametrize(
    ("name", "areas", "skipped"),
    [
        ("asap/CMU-1_classification.xml", {"malignant": 2_274_165, "benign": 2_332_105}, 1),
        ("asap/CMU-1_detection.xml", {"malignant": 124_561, "benign": 378}, 1),
        ("imagescope/CCB010352HE.xml", {"": 127_651_877}, 0),
        ("imagescope/TCGA-EJ-5518-01Z-00-DX1.xml", {"CaP": 670_146_294, "": 12_150_804}, 0),
        ("imagescope/deeppath-test.xml", {"": 659_900}, 316),
        (
            "imagescope/slideseg-example.xml",
            {"BALT hyperplasia": 307_884_834, "airspace enlargment": 88_561_386},
            0,
        ),
        ("qupath/dlup-qupath05.geojson", {"UT": 51_688, "I": 117_310}, 0),
        (
            "qupath/histoqc-geojson_example.json",
            {"Tumor": 2_265_677_914, "Invborder": 1_545_939_628},
            0,
        ),
        ("qupath/histoqc-holed.geojson", {"": 7_827_735}, 0),
        ("qupath/luna-cells.geojson", {}, 0),
        ("qupath/qupath-ellipse.json", {"ellipse": 45_350}, 0),
        ("qupath/qupath-line.json", {}, 1),
        ("qupath/qupath-point.json", {}, 1),
        ("qupath/qupath-polygon-cell-classified.json", {"Cell": 257, "Nucleus": 185}, 0),
        ("qupath/qupath-polygon.geojson", {"": 54_694_790}, 0),
        ("qupath/wsireg-polygons.geojson", {"": 355_393}, 0),
    ],
)
def test_public_files(shared_data, name, areas, skipped):
    path = shared_data / "annotations" / name
    annotations = read_annotations(path)
    assert is_annotation_file(path)
    assert annotations.format == path.parent.name.replace("qupath", "geojson")
    assert {label: round(region.area) for label, region in annotations.regions.items()} == areas
    assert annotations.skipped == skipped


@pytest.mark.parametrize(
    "detection",
    [
        feature(objectType="cell", classification={"name": "Tumor"}),
        feature(objectType="tile"),
        feature(object_type="detection"),
        feature() | {"id": "PathCellObject"},
        feature() | {"nucleusGeometry": SQUARE},
    ],
)
def test_detections_are_skipped_and_counted(tmp_path, detection):
    outline = feature(polygon(square(0, 50)), name="Solid", childObjects=[detection])
    (tmp_path / "a.json").write_text(json.dumps([outline, detection]))
    read = read_annotations(tmp_path / "a.json")
    assert {label: region.area for label, region in read.regions.items()} == {"Solid": 2500}
    assert (read.detections, read.skipped) == (2, 0)


def pack(path, data, names=("a.geojson", "__MACOSX/._a.geojson")):
    if path.suffix == ".gz":
        path.write_bytes(gzip.compress(data))
        return path
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, data)
    return path


@pytest.mark.parametrize("name", ["a.geojson.gz", "a.zip"])
def test_packed_files_are_read_and_damaged_ones_refused(tmp_path, name):
    path = pack(tmp_path / name, json.dumps(SQUARE).encode())
    assert is_annotation_file(path) and read_annotations(path).regions[""].area == 100
    path.write_bytes(path.read_bytes()[:50])
    assert not is_annotation_file(path)
    with pytest.raises(UserError, match=f"{name}: cannot be unpacked"):
        read_annotations(path)


@pytest.mark.parametrize("name", ["a.geojson.gz", "a.zip"])
def test_no_more_than_the_size_limit_is_unpacked(tmp_path, monkeypatch, name):
    monkeypatch.setattr(limits, "MAX_BYTES", 1_000_000)
    path = pack(tmp_path / name, json.dumps(SQUARE).encode() + b" " * 30_000_000, ["a.json"])
    tracemalloc.start()
    with pytest.raises(UserError, match="larger than 1 MB"):
        read_annotations(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000


def test_an_archive_of_several_files_is_refused(tmp_path):
    path = pack(tmp_path / "a.zip", json.dumps(SQUARE).encode(), ["a.json", "b.json"])
    with pytest.raises(UserError, match="a.zip: it holds 2 files"):
        read_annotations(path)


def test_cells_do_not_overwrite_the_annotation_around_them(shared_data, workspace):
    with Review.open(workspace, shared_data / "awkward/control.tif") as review:
        imported = import_annotations(review, shared_data / "awkward/annotation-with-cells.geojson")
    assert imported.tissue_mm2 == pytest.approx(0.76, abs=0.01)
    assert list(imported.classes) == ["Solid"] and "Skipped 900 cells" in str(imported)


@pytest.mark.parametrize("name", ["objects.geojson.gz", "objects.zip"])
def test_public_packed_files(shared_data, name):
    assert round(read_annotations(shared_data / "awkward" / name).regions[""].area) == 54_694_790
