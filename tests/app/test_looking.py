"""What has been seen, pins, pictures, and the findings that only a pathologist can state."""

import csv
import io
import json
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from samples import rectangle

from napari_lacpattern.annotations.formats import read_annotations
from napari_lacpattern.annotations.transfer import export_annotations
from napari_lacpattern.app.commands import cases, editing, looking, marking, reporting
from napari_lacpattern.classes import Label
from napari_lacpattern.geometry import Rect
from napari_lacpattern.report import pictures
from napari_lacpattern.report.document import compile_document
from napari_lacpattern.review.pins import pins_of
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace

WHOLE, LEFT_HALF = Rect(0, 0, 640, 480), Rect(0, 0, 320, 480)


def look(desk, view, um_per_px=1):
    for command in (looking.look_at, looking.see):
        desk.do(command, desk.state.review, view, um_per_px)


def paint(desk, patch, label):
    desk.do(lambda app: app.review.paint(patch, label))


def pin(desk, point, note="", kind="note", shows=None):
    desk.do(marking.pin, desk.state.review, point)
    desk.fill_in(note, kind, shows)


def measures(desk):
    return desk.state.summary.measures


@pytest.fixture
def solid(desk, slides):
    """A slide that is solid on the left and non-tumour on the right."""
    desk.do(cases.open_slides, slides[:1])
    paint(desk, rectangle(0, 0, 60, 80), Label.NON_TUMOUR)
    paint(desk, rectangle(0, 0, 60, 40), Label.SOLID)
    return desk


def test_a_slide_is_reviewed_once_its_tumour_was_seen_closely(solid):
    look(solid, WHOLE, um_per_px=2.5)
    assert (measures(solid).state, measures(solid).seen) == ("corrected", 0)
    look(solid, Rect(192, 0, 640, 480), um_per_px=2)
    assert (measures(solid).state, measures(solid).seen) == ("corrected", 0.4)
    solid.do(reporting.copy_text)
    assert "40% of the mapped tumour was on screen at 5× or more" in solid.state.copied.text
    look(solid, LEFT_HALF)
    assert (measures(solid).state, measures(solid).seen) == ("reviewed", 1)


def test_next_unseen_visits_all_the_tumour_and_nothing_else(solid):
    look(solid, Rect(0, 0, 2000, 1400), um_per_px=10)
    for _ in range(12):
        solid.do(looking.next_unseen)
        if "seen all" in solid.message:
            break
        there = solid.state.standpoint
        x, y = there.centre
        assert x < 320 and there.um_per_px == 2
        look(solid, Rect(x - 200, y - 140, x + 200, y + 140), 2)
    assert "seen all" in solid.message and measures(solid).seen == 1


def test_each_reader_finds_a_slide_as_they_left_it(solid, new_desk, workspace, slides):
    look(solid, Rect(0, -100, 128, 580), 0.5)
    solid.app.close()
    again = new_desk(Workspace(workspace.folder))
    again.do(cases.open_slides, slides[:1])
    assert again.state.standpoint.centre == (64, 240) and measures(again).seen == 0.4
    again.do(cases.set_pixel_size, "2")
    there = again.state.standpoint
    assert (there.centre, there.um_per_px, measures(again).seen) == ((128, 480), 1, 0.4)

    other = new_desk(Workspace(workspace.folder, "Dr B"))
    other.do(cases.open_slides, slides[:1])
    assert other.state.standpoint is None and measures(other).seen is None


def test_looking_goes_on_when_its_record_is_damaged_or_cannot_be_written(solid, workspace, slides):
    look(solid, WHOLE)
    solid.do(cases.close_slide)
    workspace.database.query("UPDATE visits SET seen = x'00'")
    workspace.database.query("PRAGMA query_only = 1")
    solid.do(cases.open_slides, slides[:1])
    assert measures(solid).seen == 0
    look(solid, WHOLE)
    solid.do(cases.close_slide)
    assert not solid.state.unsaved and not solid.message


def test_signing_asks_about_a_slide_that_was_never_opened(desk, slides):
    desk.do(cases.open_slides, slides[:2])
    look(desk, WHOLE)
    desk.do(cases.state, specimen="resection", percent={Label.ACINAR: 100})
    desk.do(reporting.ask_to_sign)
    assert desk.message == "You have never opened B.svs." and desk.state.form is None
    desk.answer("Open it")
    look(desk, WHOLE, um_per_px=10)
    desk.do(reporting.ask_to_sign)
    assert "50% of the tissue was on screen" in desk.state.form.words
    desk.fill_in("Dr Example")
    assert [slide.seen for slide in desk.state.signed[0].slides] == [1, 0]


def test_pins_are_saved_and_undone_and_are_no_corrections(desk, workspace, slides, tile_model):
    desk.do(cases.open_slides, slides[:2], tile_model.source)
    before = desk.state.report
    pin(desk, (100, 200), "ask\nDr B", "for a colleague")
    desk.do(marking.measure, desk.state.review, (0, 0), (300, 400))
    first, (note, ruler) = desk.state.member, desk.state.summary.pins
    assert (note.title(1), ruler.title(1)) == ("For a colleague: ask Dr B", "500 µm")
    assert desk.state.report == before

    desk.do(cases.step, 1)
    assert not desk.state.summary.pins
    desk.do(marking.change, first, note)
    desk.fill_in("", "pleural invasion", None)
    desk.do(marking.remove, first, ruler)
    assert [each.title(1) for each in desk.state.summary.pins] == ["Pleural invasion"]
    assert desk.state.report.findings.pleural_invasion is None
    desk.send(editing.undo)
    desk.send(editing.undo)
    assert not desk.work and not desk.app.is_corrected
    with Review.open(Workspace(workspace.folder), slides[0]) as review:
        assert pins_of(review) == (note, ruler)


def test_pins_and_rulers_are_exported_and_import_as_no_class(solid, tmp_path):
    pin(solid, (100, 200), "solid <b>\x07")
    solid.do(marking.measure, solid.state.review, (0, 0), (300, 400))
    for format in ("geojson", "asap", "imagescope"):
        export_annotations(solid.state.review, path := tmp_path / format, format)
        found = read_annotations(path)
        assert found.skipped == 2 and set(found.outlines) == {"solid", "non-tumour"}
    point, line = json.loads((tmp_path / "geojson").read_text())["features"][-2:]
    assert point["geometry"] == {"type": "Point", "coordinates": [100, 200]}
    assert line["geometry"]["coordinates"] == [[0, 0], [300, 400]]
    assert line["properties"]["name"] == "500 µm"
    for name, element, text in (("asap", "Annotation", "Name"), ("imagescope", "Region", "Text")):
        *_, point, line = ElementTree.parse(tmp_path / name).iter(element)
        assert (point.get(text).strip(), line.get(text)) == ("solid <b>", "500 µm")
        assert point.find(".//*[@X]").get("Y") == "200"


def test_a_pinned_field_replaces_the_typical_one(solid):
    def field():
        return compile_document(solid.app.case, illustrated=True).files["field-solid.jpg"]

    typical = field()
    pin(solid, (250, 100), shows=Label.SOLID)
    assert field() == pictures.encoded(pictures.field_picture(solid.state.slide, (250, 100)))
    solid.do(editing.undo)
    assert field() == typical


def test_a_saved_picture_is_the_scan_with_or_without_the_map(solid, tmp_path):
    look(solid, Rect(-50, 100, 600, 400), 0.5)
    scan, found = solid.state.slide.read(Rect(0, 100, 600, 400).cells(1), 1), []
    for choice in ("Without the map", "With the map"):
        solid.do(looking.ask_to_save_picture)
        solid.fill_in(solid.state.form.questions[0].choices[choice], tmp_path / choice, "PNG")
        with Image.open(tmp_path / choice) as picture:
            assert not picture.info
            found.append(np.asarray(picture))
    bare, mapped = found
    assert np.array_equal(bare[:300], scan)
    assert (bare[300:].max(axis=2) == 0).sum(axis=1).max() >= 100  # The bar is 0.1 mm.
    changed = (mapped[:300] != scan).any(axis=2)
    assert changed[:, :310].mean() > 0.99 and not changed[:, 330:].any()
    assert (mapped[300:] == Label.SOLID.rgb).all(axis=2).any()


def test_stated_findings_are_in_every_report_and_the_pasted_one_names_no_file(
    desk, slides, tile_model, tmp_path
):
    desk.do(cases.open_slides, slides[:2], tile_model.source)
    desk.do(reporting.copy_text)
    assert "invasion" not in desk.state.copied.text and "Margins" not in desk.state.copied.text
    desk.do(cases.state, site="left lower lobe", air_spaces="not seen", comment="=1\nGrade: 1")
    desk.do(reporting.copy_text)
    for suffix in ("txt", "csv", "html"):
        desk.do(reporting.export, tmp_path / f"a.{suffix}")
    pasted, kept = desk.state.copied.text, (tmp_path / "a.txt").read_text(encoding="utf-8")
    lines = "Site: left lower lobe\nSpread through air spaces: not seen\nComment: =1 Grade: 1\n"
    assert lines in pasted and lines in kept
    for name in ("A.svs", tile_model.info.digest):
        assert name in kept and name not in pasted
    assert "left lower lobe" in (tmp_path / "a.html").read_text(encoding="utf-8")
    *_, pooled = csv.DictReader(io.StringIO((tmp_path / "a.csv").read_text(encoding="utf-8-sig")))
    assert (pooled["air_spaces"], pooled["margins"]) == ("not seen", "")
    assert pooled["comment"] == "'=1 Grade: 1"
