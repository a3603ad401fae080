import numpy as np
import pytest
import samples
from napari.settings import get_settings

from napari_lacpattern.classes import Label


def classes_on_screen(app):
    return set(np.unique(app.overlay.classes._slice.image.raw))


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
    app.use_model(quick_model.folder)
    app.wait(lambda: classes_on_screen(app) != {0})

    app.push("Analyse whole slide")
    app.wait(lambda: app.state.report.coverage == 1)
    app.look_at((2400, 1000), 700)
    there = app.review.labels()[1000 // 8, 2400 // 8]
    app.wait(lambda: there in classes_on_screen(app))
    app.key("D")
    app.key("Shift+U")
    app.drag((2300, 950), (2400, 1000), (2500, 1000))
    app.wait(lambda: Label.MUCINOUS in classes_on_screen(app))


def test_a_change_just_out_of_view_shows_after_zooming_out_again(window, tmp_path):
    """napari does not read a layer again while the view stays within what it has read."""
    app = window(samples.write_slide(tmp_path / "a.svs", samples.stained((3000, 4000)), mpp=4))
    layer = app.overlay.classes

    def look_at(x, width):
        app.look_at((x, 6000), width)
        app.viewer.screenshot(flash=False)
        return layer.corner_pixels.tolist()

    read = look_at(8000, 7500)
    assert look_at(6300, 4000) == read
    patch = app.review.grid.stroke([(11500, 6000)], 100)
    app.send(lambda owner: (owner.review.add_tissue(patch), owner.review.paint(patch, Label.SOLID)))
    app.settle()
    assert look_at(8000, 7480) == read
    assert Label.SOLID in classes_on_screen(app)
