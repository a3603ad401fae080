import json

import numpy as np
import pytest
import samples
import shapely
from PIL import Image
from samples import rectangle
from shapely.geometry import mapping

from napari_lacpattern.annotations.dataset import write_dataset
from napari_lacpattern.annotations.formats import FORMATS, read_annotations, write_annotations
from napari_lacpattern.annotations.transfer import export_annotations, import_annotations
from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.inference.cells import State
from napari_lacpattern.report.case import Case
from napari_lacpattern.review.review import Review


def square(path, *bounds):
    regions = {Label.SOLID: shapely.MultiPolygon([shapely.box(*bounds)])}
    write_annotations(path, "geojson", regions, mpp=1)
    return path


@pytest.mark.parametrize("format", FORMATS)
def test_corrections_come_back_cell_for_cell_as_one_edit(workspace, tmp_path, format):
    review = Review.open(workspace, samples.block_slide(tmp_path / "a.svs", mpp=0.499))
    review.paint(rectangle(2, 2, 45, 45), Label.ACINAR)
    review.revert(rectangle(10, 10, 35, 35))
    review.paint(rectangle(15, 15, 20, 30), Label.ACINAR)
    review.paint(review.grid.stroke([(50, 300), (300, 220)], 20), Label.NON_TUMOUR)
    drawn = review.corrections()
    export_annotations(review, path := tmp_path / "out", format)
    review.revert(rectangle(*review.grid.box))
    import_annotations(review, path)
    assert np.array_equal(review.corrections(), drawn)
    review.history.undo()
    assert not review.corrections().any()


def test_qupath_counts_from_the_scanned_area(blank, tmp_path):
    blank.slide.reader.scan_origin_px = (160, 80)
    import_annotations(blank, square(tmp_path / "in.geojson", 0, 0, 80, 40))
    assert np.argwhere(blank.corrections())[[0, -1]].tolist() == [[10, 20], [14, 29]]
    for format, bounds in {"geojson": (0, 0, 80, 40), "asap": (160, 80, 240, 120)}.items():
        export_annotations(blank, tmp_path / format, format)
        assert read_annotations(tmp_path / format).regions["solid"].bounds == bounds


@pytest.mark.parametrize(
    ("bounds", "cause"),
    [
        ((5000, 0, 5100, 100), "lie off"),
        ((0, 0, 4000, 800), "lie off"),
        ((900, 0, 1100, 99), "tissue"),
    ],
)
def test_another_slides_outlines_are_refused(blank, tmp_path, bounds, cause):
    with pytest.raises(UserError, match=cause):
        import_annotations(blank, square(tmp_path / "a.geojson", *bounds))
    assert not blank.history.edits


def test_a_data_set_holds_only_what_a_person_vouched_for(mapped, tmp_path):
    (case := Case(mapped.workspace, "S27-1")).add([mapped.slide.path])
    mapped.paint(rectangle(100, 100, 110, 120), Label.MUCINOUS)
    mapped.accept(rectangle(150, 100, 160, 110))

    def pixels(folder):
        values = np.concatenate([np.ravel(Image.open(path)) for path in folder.iterdir()])
        return dict(zip(*np.unique(values[values > 0], return_counts=True), strict=True))

    write_dataset(out := tmp_path / "corrections", [mapped], keep_names=True)
    assert pixels(out / "origins") == {State.DRAWN: 200 * 64, State.ACCEPTED: 100 * 64}
    assert sum(pixels(out / "masks").values()) == 300 * 64
    (record,) = json.loads((out / "dataset.json").read_bytes())["slides"].values()
    assert (record["name"], record["case"], len(record["edits"])) == ("drawn.svs", case.id, 2)

    write_dataset(out := tmp_path / "map", [mapped], source="map")
    assert pixels(out / "origins")[State.FINAL] == (mapped.tissue.sum() - 300) * 64


def test_the_smaller_outline_wins_also_where_it_touches_a_large_one(blank, tmp_path):
    boxes = [
        ("solid", (0, 400, 800, 800)),
        ("solid", (80, 320, 160, 400)),
        ("acinar", (0, 0, 400, 400)),
        ("tumour", (0, 0, 400, 400)),
    ]
    features = [
        {"type": "Feature", "properties": {"name": name}, "geometry": mapping(shapely.box(*box))}
        for name, box in boxes
    ]
    (path := tmp_path / "a.geojson").write_text(json.dumps(features))
    import_annotations(blank, path)
    assert blank.labels()[[45, 10], [15, 15]].tolist() == [Label.SOLID, Label.ACINAR]
