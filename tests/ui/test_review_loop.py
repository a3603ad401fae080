import csv
import json
import shutil

import numpy as np
import pytest
import samples
from driving import file_named
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QComboBox, QLabel

from napari_lacpattern.annotations.formats import read_annotations, write_annotations
from napari_lacpattern.app.commands import editing
from napari_lacpattern.classes import Label
from napari_lacpattern.inference.cells import STATE_BITS, State
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.training.fields import dataset_fields
from napari_lacpattern.ui.window import open_dock


def cell_at(driver, point):
    return driver.review.cells[int(point[1] // 8), int(point[0] // 8)]


def test_open_pan_paint_undo_export_reopen(window, workspace, drawn_path, quick_model, tmp_path):
    near, far = (850, 1000), (2300, 1000)
    app = window(drawn_path)
    app.look_at(near, 700)
    app.map_only_the_view()
    app.use_model(quick_model.folder)
    app.settle()
    assert cell_at(app, near) >= State.PROVISIONAL and cell_at(app, far) == State.WAITING
    assert 0 < app.state.report.coverage < 0.7 and app.state.report.grade is None

    app.drag((1101, 1000), (1100, 1000), (1000, 1000), (600, 1000))
    assert app.viewer.scene.camera.center[2] == pytest.approx(1350, abs=3)
    app.look_at(far, 700)
    app.settle()
    assert cell_at(app, far) >= State.PROVISIONAL

    app.key("D")
    app.key("Shift+U")
    app.drag((2200, 950), (2300, 1000), (2400, 1000))
    app.key("Shift+X")
    app.drag((2200, 1100), (2300, 1100))
    app.key("Ctrl+Z")
    assert cell_at(app, far) == State.DRAWN | Label.MUCINOUS
    assert not app.review.totals.areas_mm2[Label.EXCLUDED]

    app.tab("Report")
    for name in ("report.json", "report.csv"):
        app.answer(file_named(tmp_path / name))
        app.push("Export")
        app.wait((tmp_path / name).exists)
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["coverage"] == 1 and sum(report["percent"].values()) == 100
    assert report["areas_mm2"]["mucinous"] == app.review.totals.areas_mm2[Label.MUCINOUS] > 0
    with (tmp_path / "report.csv").open(encoding="utf-8-sig") as file:
        assert int(list(csv.DictReader(file))[-1]["solid_percent"]) == report["percent"]["solid"]

    app.tab("Training")
    app.answer(file_named(saved := tmp_path / "training"))
    app.push("Save for training")
    app.wait(saved.exists)
    assert list(read_annotations(next(saved.glob("annotations/*"))).regions) == ["mucinous"]
    with dataset_fields(saved)[0].open() as labelled:
        assert set(np.unique(labelled.labels)) == {0, Label.MUCINOUS}

    cells = app.review.cells.copy()
    app.close()
    again = window(drawn_path, in_workspace=Workspace(workspace.folder))
    assert np.array_equal(again.review.cells, cells)
    again.key("Ctrl+Shift+Z")
    assert again.review.totals.areas_mm2[Label.EXCLUDED] > 0


@pytest.mark.parametrize("asynchronous", [False, True], ids=["sync", "async"])
def test_napari_opens_a_slide_and_the_overlay_sits_on_it(window, tmp_path, asynchronous):
    from napari.settings import get_settings

    pixels = np.full((3203, 4205, 3), samples.GLASS, np.uint8)
    pixels[2400:2880, 3360:3840] = samples.stained((480, 480))
    path = samples.write_slide(tmp_path / "corner.svs", pixels, 0.5, (1, 4, 16))
    app = window()
    get_settings().experimental.async_ = asynchronous
    try:
        (image,) = app.viewer.open(path, plugin="napari-lacpattern")
        app.wait(lambda: app.review)
        assert image.multiscale and str(image.units[0]) == "micrometer"
        assert app.viewer.canvas.overlays.scale_bar.visible
        app.viewer.canvas.overlays.scale_bar.visible = False
        app.send(editing.paint, app.review, samples.rectangle(*app.review.grid.box))
        app.overlay.marks.visible = False

        def extent(mask):
            rows, columns = np.nonzero(mask)
            return np.array([rows.min(), columns.min(), rows.max(), columns.max()])

        def picture():
            app.pause(0.4)
            return app.viewer.screenshot(flash=False).astype(int)

        for width_um in (700, 2500, 14000):
            app.look_at((1800, 1320), width_um)
            app.overlay.classes.visible = False
            bare = picture()
            app.overlay.classes.visible, app.overlay.classes.opacity = True, 1
            over = picture()
            tissue, painted = bare[..., 0] - bare[..., 1] > 40, over[..., 2] - over[..., 0] > 200
            cell_px = 8 * app.viewer.scene.camera.zoom
            shift = extent(painted) - extent(tissue)
            assert np.abs(shift).max() <= cell_px + 2  # The mask takes in the cells at the rim.
            assert np.abs(shift[:2] + shift[2:]).max() / 2 <= 1.5
    finally:
        get_settings().experimental.async_ = False


def test_a_missing_pixel_size_is_asked_for(window, tmp_path):
    app = window(samples.block_slide(tmp_path / "a.svs", mpp=352.78), ready=False)
    app.wait(app.dock.header.question.isVisible)
    assert app.review is None and len(app.viewer.layers) == 1
    for typed in ("40x", "0,5"):
        app.dock.header.typed_mpp.clear()
        QTest.keyClicks(app.dock.header.typed_mpp, typed)
        QTest.keyClick(app.dock.header.typed_mpp, Qt.Key.Key_Return)
        app.catch_up()
    assert "40x" in app.errors.pop()
    app.wait(lambda: app.review)
    assert app.review.totals.tissue_mm2 == pytest.approx(0.16, rel=0.05)
    assert tuple(app.viewer.layers[0].scale) == (0.5, 0.5)


def test_unfinished_tissue_is_hatched_and_analysis_can_be_cancelled(
    window, drawn_path, quick_model
):
    app = window(drawn_path)
    app.settle()
    assert "teach one" in app.message
    app.look_at((-2000, -2000), 700)
    app.map_only_the_view()
    app.use_model(quick_model.folder)
    app.settle()
    marks = np.asarray(app.overlay.marks.data[6])[:256, :384]
    assert 0.1 < (marks > 0)[app.review.tissue].mean() < 0.3 and not marks[~app.review.tissue].any()
    app.push("Analyse whole slide")
    app.wait(lambda: app.dock.activity.cancel.isEnabled() and app.review.totals.coverage > 0)
    app.push("Cancel")
    app.pause(0.3)
    app.settle()
    assert app.review.totals.coverage < 1


def test_deleting_layers_and_closing_the_dock_during_analysis_lose_nothing(
    window, drawn_path, quick_model
):
    app = window(drawn_path, model=quick_model)
    app.wait(lambda: app.review.totals.coverage > 0)
    app.key("D")
    app.drag((1400, 1000), (1500, 1000))
    drawn = app.review.corrections()
    app.overlay.classes.name = "mine"
    app.viewer.layers.remove("mine")
    app.viewer.window.remove_dock_widget(app.dock)
    app.dock.deleteLater()
    app.pause(0.6)
    app.key("H")
    assert "mine" in app.viewer.layers
    app.dock = open_dock(app.viewer)
    assert app.dock.bench is app.bench
    app.viewer.layers.clear()
    app.wait(lambda: app.review is None)
    app.viewer.open(drawn_path, plugin="napari-lacpattern")
    app.wait(lambda: app.review)
    assert drawn.any() and np.array_equal(app.review.corrections(), drawn)


def test_unsaved_edits_are_announced_held_and_saved_later(app, heart, tmp_path):
    database = app.workspace.database
    database.query("PRAGMA query_only = 1")
    app.click(heart(Label.SOLID))
    app.key("Shift+X")
    assert "not saved" in app.errors[0] and app.dock.activity.unsaved.isVisible()
    assert app.state.report.areas_mm2[Label.EXCLUDED] > 0
    review = app.review
    app.viewer.open(samples.block_slide(tmp_path / "b.svs"), plugin="napari-lacpattern")
    app.pause(0.1)
    app.settle()
    assert app.review is review
    database.query("PRAGMA query_only = 0")
    app.wait(lambda: not app.dock.activity.unsaved.isVisible())
    assert database.query("SELECT action FROM edits") == [("Label as excluded",)]
    app.errors.clear()


def test_annotations_are_dropped_in_mapped_and_saved_by_napari(app, tmp_path):
    import shapely

    square = shapely.MultiPolygon([shapely.box(1200, 800, 1600, 1200)])
    write_annotations(path := tmp_path / "a.geojson", "geojson", {Label.SOLID: square}, mpp=1)
    path.write_text(path.read_text().replace('"solid"', '"<b>Region 1"'))
    app.answer(lambda dialog: dialog.findChild(QComboBox).setCurrentText("Mucinous"))
    app.viewer.open(path, plugin="napari-lacpattern")
    app.wait(lambda: "Imported" in app.message)
    assert cell_at(app, (1400, 1000)) == State.IMPORTED | Label.MUCINOUS
    app.overlay.classes.save(str(tmp_path / "out.geojson"), plugin="napari-lacpattern")
    assert read_annotations(tmp_path / "out.geojson").regions["mucinous"].equals(square)
    app.key("Ctrl+Z")
    assert cell_at(app, (1400, 1000)) & STATE_BITS == State.FINAL


def test_a_model_is_trained_from_the_window_and_offered(app, heart, tmp_path):
    for label in (Label.SOLID, Label.LEPIDIC, Label.NON_TUMOUR):
        app.click(heart(label))
        app.key("K")
    before = app.review.mapper.info
    app.tab("Training")
    shown = []
    app.answer(
        lambda form: shown.append(form.findChild(QLabel).text()), file_named(tmp_path / "mine")
    )
    app.push("Train a model")
    app.wait(lambda: "grade would" in app.message)
    assert app.review.mapper.info == before and "To train on: drawn.svs" in shown[0]
    app.push("Use the new model")
    app.settle()
    assert app.review.mapper.info.name == "mine" and not app.review.mapper.info.lacks
    shutil.rmtree(tmp_path / "mine")
