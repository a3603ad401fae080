import re
from pathlib import Path

import numpy as np
import pytest
from app_model.types import KeyBinding
from driving import RIGHT, file_named
from napari.layers import Image, Labels
from napari.utils.shortcuts import default_shortcuts
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

from napari_lacpattern.classes import Label
from napari_lacpattern.inference.cells import State
from napari_lacpattern.review import regions
from napari_lacpattern.ui.actions import USUAL_KEYS


def area(app, label):
    return app.state.report.areas_mm2[label]


def shown(app):
    height, width = app.review.grid.shape
    return np.asarray(app.overlay.classes.data[2])[:height, :width]


def test_a_region_is_relabelled_doubted_accepted_and_reverted(app, heart):
    point, before = heart(Label.SOLID), app.review.cells.copy()
    size = regions.region_at(app.review, point).mask.sum() * 64e-6
    app.click(point)
    app.key("Shift+U")
    assert area(app, Label.MUCINOUS) == pytest.approx(size)
    assert np.array_equal(shown(app), app.review.labels())
    assert app.dock.correct.legend.amounts[Label.MUCINOUS].text() == f"{size:.1f} mm²"

    app.click(point)
    app.key("Q")
    assert np.array_equal(app.review.cells, before)

    app.click(point)
    app.key("T")
    assert "next choice" in app.message and area(app, Label.SOLID) < 0.5 * size
    app.key("Ctrl+Z")
    app.key("K")
    assert app.review.totals.mm2(State.ACCEPTED) == pytest.approx(size)
    assert np.array_equal(app.review.labels(), before & 15)


def test_a_lasso_relabels_all_or_one_class_and_adds_tissue(app, heart):
    before = dict(app.state.report.areas_mm2)
    app.key("A")
    app.around((1536, 1024), 980)
    app.choose(app.dock.correct.only, "Relabel only its acinar")
    app.push(app.dock.correct.legend.names[Label.LEPIDIC])
    moved = before[Label.ACINAR] - area(app, Label.ACINAR)
    assert moved > 0.1 and area(app, Label.LEPIDIC) == pytest.approx(before[Label.LEPIDIC] + moved)
    assert area(app, Label.SOLID) == before[Label.SOLID]

    app.around((1536, 1024), 200)
    app.key("Shift+X")
    assert area(app, Label.EXCLUDED) == pytest.approx(0.16, rel=0.05)

    tissue = app.review.totals.tissue_mm2
    app.around((2950, 120), 80)
    app.key("Shift+S")
    assert app.review.totals.tissue_mm2 == tissue
    app.around((2950, 120), 80)
    app.key("I")
    app.settle()
    assert app.review.totals.tissue_mm2 == pytest.approx(tissue + 0.0256, abs=0.003)
    assert app.review.totals.coverage == 1


def test_polygon_brush_and_eraser(app):
    app.key("Shift+U")
    app.key("G")
    app.click((1000, 800))
    app.click((1400, 800))
    zoom = app.viewer.scene.camera.zoom
    app.double_click((1400, 1200))
    assert area(app, Label.MUCINOUS) == pytest.approx(0.08, rel=0.05)
    assert app.viewer.scene.camera.zoom == zoom

    app.key("W")
    app.drag((1000, 850), (1400, 850))
    assert 0.02 < area(app, Label.MUCINOUS) < 0.06

    app.key("D")
    widths_px = []
    for label, key, width_um in [
        (Label.EXCLUDED, "Shift+X", 1200),
        (Label.TUMOUR, "Shift+T", 4800),
    ]:
        app.look_at((1700, 1000), width_um)
        app.key(key)
        app.click((1700, 1000))
        widths_px.append(2000 * (area(app, label) / np.pi) ** 0.5 * app.viewer.scene.camera.zoom)
    assert widths_px == pytest.approx([40, 40], rel=0.15)
    app.key(".")
    assert app.viewer.cursor.size > 40

    edits, centre = len(app.review.history.edits), app.viewer.scene.camera.center[2]
    app.drag((1700, 1000), (1500, 1000), button=RIGHT)
    assert app.viewer.scene.camera.center[2] == pytest.approx(centre + 200, abs=10)
    QTest.keyPress(app.canvas, Qt.Key.Key_Space)
    app.drag((1500, 1000), (1400, 1000), (1300, 1000))
    QTest.keyRelease(app.canvas, Qt.Key.Key_Space)
    assert app.viewer.scene.camera.center[2] > centre + 250
    assert len(app.review.history.edits) == edits


def test_a_second_look_is_a_preview(app, heart, tile_model):
    before = app.review.cells.copy()
    app.key("A")
    app.around((1536, 1024), 300)
    app.answer(file_named(tile_model.folder))
    app.push("Other model")
    app.wait(lambda: app.state.selection.proposal)
    assert (shown(app) != before & 15).any() and np.array_equal(app.review.cells, before)
    app.push("Reject")
    assert np.array_equal(shown(app), before & 15)

    app.around((1300, 1250), 50)
    app.key("J")
    app.wait(lambda: app.state.selection.proposal)
    app.key("K")
    assert app.review.history.edits[-1].action == "Accept eight orientations"


def test_evidence_and_display(app, heart):
    app.hover(heart(Label.SOLID))
    x, y = heart(Label.SOLID)
    found = re.match(r"x (\S+) mm, y (\S+) mm  ·  Solid  ·  Model: solid (9\d|100)%", app.status)
    assert (float(found[1]), float(found[2])) == pytest.approx((x / 1000, y / 1000), abs=0.011)

    dab = app.review.grid.stroke([heart(Label.NON_TUMOUR)], 60)
    app.send(lambda owner: owner.review.paint(dab, Label.SOLID))
    sizes = []
    for _ in range(2):
        app.push(app.dock.correct.legend.amounts[Label.SOLID])
        app.settle()
        focus = app.state.selection.patch
        sizes.append(focus.mask.sum())
        assert app.viewer.scene.camera.center[:0:-1] == pytest.approx(focus.box.rect(8).centre)
    classes = app.overlay.classes
    assert sizes[0] > sizes[1] and "focus 2" in app.message
    assert classes.get_color(Label.SOLID)[3] == 1 and classes.get_color(Label.ACINAR)[3] == 0
    app.key("Escape")
    assert classes.get_color(Label.ACINAR)[3] == 1 and app.state.selection is None

    app.key("N")
    app.settle()
    assert "but may be" in app.message and app.state.selection

    app.key("U")
    app.settle()
    closeness = np.asarray(app.viewer.layers["Uncertainty"].data[0])
    x, y = (int(um // 8) for um in heart(Label.SOLID))
    assert closeness.max() > 230 and closeness[y, x] < 50

    app.key("H")
    assert [layer.visible for layer in app.viewer.layers] == [True, False, False, False]
    app.key("H")
    app.key("Shift+H")
    assert app.overlay.marks.visible and classes.opacity == 0


def test_learning_shows_the_change_and_can_be_undone(app, heart):
    app.key("A")
    app.around(heart(Label.PAPILLARY), 250)
    app.key("Shift+M")
    before = app.review.cells.copy()
    app.key("Shift+J")
    app.wait(lambda: "Learned" in app.message)
    assert "papillary" in app.message and "→" in app.message
    assert "corrections learned" in app.review.mapper.info.name
    app.push(app.dock.activity.answers.itemAt(1).widget())
    app.settle()
    assert np.array_equal(app.review.cells, before)


def test_our_keys_are_not_naparis_and_are_all_in_the_manual(window):
    import napari
    from napari.utils.action_manager import action_manager

    providers = (napari.Viewer, napari.components.ViewerModel, Image, Labels)
    theirs = {
        key
        for name, action in action_manager._actions.items()
        if action.keymapprovider in providers
        for key in default_shortcuts.get(name, [])
    }
    keys = [action.key for action in window().bench.actions.values()]
    manual = (Path(__file__).parents[2] / "docs" / "reviewing.md").read_text(encoding="utf-8")
    assert not [key for key in keys if f"`{key}`" not in manual]
    ours = [KeyBinding.from_str(key) for key in keys if key not in USUAL_KEYS]
    assert KeyBinding.from_str("V") in theirs and KeyBinding.from_str("P") in theirs
    assert len(set(ours)) == len(ours) and not theirs & set(ours)
