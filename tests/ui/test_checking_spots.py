import pytest
import samples
from qtpy.QtWidgets import QPushButton

from napari_lacpattern.classes import Label
from napari_lacpattern.review.review import Review
from napari_lacpattern.ui import view


def test_a_blind_check_of_two_slides_overturns_the_grade(window, workspace, tmp_path):
    paths = [samples.block_slide(tmp_path / f"{name}.svs", seed) for seed, name in enumerate("ab")]
    for path in paths:
        with Review.open(workspace, path) as review:
            review.paint(samples.rectangle(0, 0, 100, 150), Label.ACINAR)
    app = window(*paths)
    app.settle()
    app.tab("Report")
    app.push("Spot check")

    def asked():
        app.wait(lambda: app.state.asking and app.state.asking.is_shown)
        return app.state.asking.spot

    first = asked()
    app.key("H")
    app.hover(first.position)
    app.click(first.position)
    assert not (app.overlay.visible or app.state.pointer or app.state.selection)
    buttons = app.dock.result.spot_check.asking.findChildren(QPushButton)
    assert len(buttons) == 13 and all(b.width() >= b.sizeHint().width() for b in buttons)
    app.key("T")
    assert asked() != first and "1 could not be told" in app.dock.result.spot_check.standing.text()
    app.key("Ctrl+Z")
    assert asked() == first
    for _ in range(20):
        spot = asked()
        assert app.review.slide.path == spot.slide and not app.overlay.visible
        assert view.visible_rect(app.viewer).centre == pytest.approx(spot.position)
        arms = app.viewer.layers["Spot check"].data[:, 0]
        assert view.to_point(arms.mean(axis=0)) == pytest.approx(spot.position)
        app.key("Shift+S" if spot.slide == paths[0] else "Shift+A")
    asked()
    app.key("Escape")
    assert app.overlay.visible and "Spot check" not in app.viewer.layers
    assert [doubt.topic for doubt in app.state.report.doubts] == ["spot check"]
    assert app.state.report == app.link.app.case.report()

    app.push("Resume spot check")
    assert asked().number == 20
    app.push("Stop")
    app.push("Correct the map")
    app.wait(lambda: app.state.report.areas_mm2[Label.SOLID])
    app.push("Adopt estimates")
    assert app.state.report.grade == 3
