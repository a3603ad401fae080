import numpy as np
import pytest
from napari.settings import get_settings

from napari_lacpattern.classes import Label


def classes_on_screen(app):
    return set(np.unique(app.session.overlay.classes._slice.image.raw))


@pytest.mark.parametrize("smoother", [False, True])
def test_the_screen_follows_the_analysis_in_view_and_after_a_pan(
    window, drawn_path, quick_model, smoother
):
    app = window(drawn_path)
    if smoother:
        app.push("Make panning smoother")
        app.wait(lambda: not app.dock.activity.smoother.isVisible())
    assert get_settings().experimental.async_ == smoother
    app.look_at((400, 1000), 700)
    assert classes_on_screen(app) == {0}
    app.bench.mapping.choose(str(quick_model.folder))
    app.wait(lambda: classes_on_screen(app) != {0})

    app.push("Analyse whole slide")
    app.wait(lambda: app.session.report.coverage == 1)
    app.look_at((2400, 1000), 700)
    there = app.review.labels()[1000 // 8, 2400 // 8]
    app.wait(lambda: there in classes_on_screen(app))
    app.key("D")
    app.key("Shift+U")
    app.drag((2300, 950), (2400, 1000), (2500, 1000))
    app.wait(lambda: Label.MUCINOUS in classes_on_screen(app))
