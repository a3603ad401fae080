import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import samples
from driving import LEFT, file_named
from PIL import Image
from qtpy.QtCore import QEvent, QPoint
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QComboBox, QLabel, QLineEdit

from napari_lacpattern.app.commands import cases
from napari_lacpattern.app.state import Similar
from napari_lacpattern.classes import Label
from napari_lacpattern.review.review import Review
from napari_lacpattern.ui import view


def centre(app):
    return view.visible_rect(app.viewer).centre


def test_moving_over_a_case(app, heart, tmp_path):
    bar, overview = app.stage.bar, app.stage.overview
    app.key("Ctrl+5")
    assert bar.power.text() == "40×" and view.um_per_screen_px(app.viewer) == 0.25
    app.push("10×")
    QTest.mouseClick(overview, LEFT, pos=QPoint(overview.width() // 4, overview.height() // 2))
    assert centre(app) == pytest.approx((768, 1024), abs=16)
    x, y = centre(app)
    app.key("Right")
    app.key("Up")
    assert centre(app) == pytest.approx((x + app.canvas.width() / 4, y - app.canvas.height() / 4))

    def seen_at(point):
        x, y = (int(um / app.review.slide.extent.right * overview.picture.width()) for um in point)
        return overview.picture.toImage().pixelColor(x, y).value() < 145

    app.wait(lambda: seen_at(centre(app)))
    far = max(map(heart, (Label.LEPIDIC, Label.ACINAR, Label.SOLID, Label.PAPILLARY)))
    assert not seen_at(far)
    before = app.state.summary.measures.seen
    app.key("Shift+G")
    app.wait(lambda: app.state.summary.measures.seen > before)
    assert bar.seen.text() == f"{app.state.summary.measures.seen:.0%} seen"

    left_at = centre(app)
    app.send(cases.add, [samples.block_slide(tmp_path / "b.svs")])
    app.settle()
    strip = app.dock.correct.strip.slides
    for index in (1, 0):
        QTest.mouseClick(
            strip.viewport(), LEFT, pos=strip.visualItemRect(strip.item(index)).center()
        )
        app.wait(lambda index=index: app.review and app.state.member == app.state.members[index])
        assert (centre(app) == pytest.approx(left_at)) == (index == 0)
    assert bar.power.text() == "10×"

    assert not app.dock.correct.only.isVisible()
    offer = Similar(app.review.grid.polygon([(0, 0), (99, 0), (0, 99)]), Label.SOLID, 1, 0.005)
    app.send(lambda owner: owner.set(similar=offer))
    app.wait(app.dock.correct.accept_similar.isVisible)
    app.click(centre(app))
    app.pause(0.05)
    page = app.dock.tabs.currentWidget()
    assert app.dock.correct.only.isVisible() and app.dock.main_window.width() <= 1366
    assert not page.horizontalScrollBar().isVisible()
    app.push("No name")
    for tab in ("Gallery", "Case", "Findings", "Report", "Training", "Correct"):
        app.tab(tab)
        page = app.dock.tabs.currentWidget()
        assert not page.horizontalScrollBar().isVisible(), tab
        assert not page.verticalScrollBar().isVisible(), tab


def test_cells_stay_readable_and_a_field_is_pinned_and_saved(app, tmp_path):
    def paint(owner):
        owner.review.paint(samples.rectangle(100, 150, 160, 230), Label.NON_TUMOUR)
        owner.review.paint(samples.rectangle(100, 150, 160, 190), Label.EXCLUDED)

    def across_the_middle():
        app.pause(0.1)
        picture = app.viewer.screenshot(flash=False)[..., :3].astype(int)
        return picture[len(picture) // 2]

    app.send(paint)
    view.centre_on(app.viewer, (1520, 1040))
    app.key("Ctrl+5")
    mapped = across_the_middle()
    app.key("H")
    change = np.abs(mapped - across_the_middle()).max(axis=1)
    middle = len(change) // 2
    assert 1 <= (change > 40).sum() <= 2 and abs(change.argmax() - middle) <= 3
    assert 0 < np.median(change[: middle - 8]) < 16 and not change[middle + 8 :].any()

    bare = app.viewer.screenshot(flash=False)
    for leave in (partial(app.key, "S"), partial(app.cross_edge, QEvent.Type.Leave)):
        app.cross_edge(QEvent.Type.Enter)
        app.key("D")
        app.hover((1500, 1050))
        assert (app.viewer.screenshot(flash=False) != bare).any()
        leave()
        assert np.array_equal(app.viewer.screenshot(flash=False), bare)

    def note(dialog):
        QTest.keyClicks(dialog.findChild(QLineEdit), "in a vein?")
        dialog.findChild(QComboBox).setCurrentText("Vascular invasion")

    app.key("Shift+D")
    app.answer(note)
    app.click((1500, 1050))
    app.wait(lambda: app.stage.flags)
    ((flag, _),) = app.stage.flags
    assert flag.isVisible() and flag.text() == "Vascular invasion: in a vein?"
    app.key("Ctrl+0")
    app.tab("Case")
    pins = app.dock.case.pins.pins
    QTest.mouseClick(pins.viewport(), LEFT, pos=pins.visualItemRect(pins.item(0)).center())
    app.catch_up()
    assert centre(app) == pytest.approx((1500, 1050), abs=1)

    app.answer(lambda dialog: None, file_named(tmp_path / "field.png"))
    app.key("Shift+E")
    app.wait(lambda: "Wrote" in app.message)
    shown = view.visible_rect(app.viewer)
    with Image.open(tmp_path / "field.png") as picture:
        assert picture.width == pytest.approx(
            (shown.right - shown.left) / app.state.slide.mpp, abs=2
        )
    app.key("Ctrl+Z")
    assert not app.stage.flags and not pins.count()


def test_a_faint_fill_has_dots_and_the_status_follows_a_stroke(app, heart):
    def napari_says():
        bar = app.dock.main_window.statusBar()
        return [label.text() for label in bar.findChildren(QLabel) if label.isVisible()]

    app.pause(0.05)
    x, y = heart(Label.ACINAR)
    view.centre_on(app.viewer, (x, y))
    app.key("Ctrl+5")
    app.key("D")
    app.key("Shift+S")
    app.drag((x - 50, y), (x, y), (x + 50, y))
    app.wait(lambda: "Solid, drawn" in app.status)
    assert not any("Growth patterns" in words or "]:" in words for words in napari_says())

    app.key("S")
    app.settle()
    app.send(lambda owner: owner.set(similar=None))  # Their outline would count as dots.
    app.send(lambda owner: owner.review.paint(owner.review.grid.stroke([(x, y)], 300), Label.SOLID))
    app.settle()
    mapped = app.viewer.screenshot(flash=False)[..., :3].astype(int)
    app.key("H")
    app.pause(0.1)
    dots = np.abs(mapped - app.viewer.screenshot(flash=False)[..., :3]).max(axis=2) > 40
    assert 0.001 < dots.mean() < 0.005
    assert np.abs(np.median(mapped[dots], axis=0) - Label.SOLID.rgb).max() < 40


def test_the_command_shows_the_picture_before_the_map_and_quits_unasked(mapped):
    code = """
import gc, sys
import napari
from napari.settings import get_settings
from qtpy.QtCore import QTimer
from napari_lacpattern.cli import main

run, counts = napari.run, []

def poll():
    counts.append(len(napari.current_viewer().layers))
    if counts[-1] < 3:
        return QTimer.singleShot(5, poll)
    print(1 in counts, gc.isenabled(), get_settings().application.confirm_close_window)
    napari.current_viewer().close()

def watched():
    print(*sorted({"scipy.ndimage", "sklearn", "torch", "napari_lacpattern.demo"} & {*sys.modules}))
    get_settings().config_path = None
    QTimer.singleShot(0, poll)
    run()

napari.run = watched
sys.exit(main(["view", sys.argv[1]]))
"""
    command = [sys.executable, "-c", code, mapped.slide.path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    assert done.stdout == "\nTrue True False\n"
    with Review.open(mapped.workspace, mapped.slide.path) as review:
        assert review.seen.standpoint


def test_a_script_may_end_with_the_window_open(workspace):
    code = "import napari_lacpattern as lac; window = lac.view([])"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0 and "Traceback" not in done.stderr
