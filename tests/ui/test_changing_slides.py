"""napari's layers pass from one slide to the next."""

import numpy as np
import pytest
import samples
from napari.settings import get_settings

from napari_lacpattern.app.commands import cases, editing


@pytest.fixture
def unlike(tmp_path):
    """Two slides that differ in size, pixel size and number of levels."""
    large = np.full((2600, 3000, 3), samples.GLASS, np.uint8)
    large[1500:2300, 1800:2600] = samples.stained((800, 800))
    small = samples.block_slide(tmp_path / "a.svs")
    return small, samples.write_slide(tmp_path / "b.svs", large, 0.5, (1, 4))


def picture(app):
    app.settle()
    app.pause(0.3)
    app.wait(lambda: all(layer.loaded for layer in app.viewer.layers))
    return app.viewer.screenshot(flash=False)


def go(app, key, path):
    app.key(key)
    app.wait(lambda: app.review and app.review.slide.path == path)


@pytest.mark.parametrize("asynchronous", [False, True], ids=["sync", "async"])
def test_a_slide_looks_the_same_after_another_has_had_its_layers(window, unlike, asynchronous):
    app = window(*unlike)
    get_settings().experimental.async_ = asynchronous
    try:
        app.send(editing.paint, app.review, samples.rectangle(10, 10, 60, 60))
        first, layers = picture(app), list(app.viewer.layers)
        go(app, "PgDown", unlike[1])
        assert list(app.viewer.layers) == layers and layers[0].name == "b.svs"
        assert np.multiply(layers[0].data.shape[:2], layers[0].scale).tolist() == [1300, 1500]
        assert not np.any(layers[1].data[3])  # Nothing is painted on this one.
        assert (picture(app) != first).mean() > 0.1
        go(app, "PgUp", unlike[0])
        assert (picture(app) != first).mean() < 0.001
    finally:
        get_settings().experimental.async_ = False


def test_a_slide_that_is_gone_shows_nothing_of_the_last_one(window, unlike):
    app = window(*unlike)
    app.send(editing.paint, app.review, samples.rectangle(10, 10, 60, 60))
    app.settle()
    unlike[1].unlink()
    app.key("PgDown")
    app.wait(lambda: app.errors)
    assert "b.svs" in app.errors.pop()
    assert not any(np.any(layer.data[0]) for layer in app.viewer.layers)
    app.send(cases.close_slide)
    assert not app.viewer.layers


def test_napari_opens_a_second_slide_under_the_map(window, unlike):
    app = window(unlike[0])
    (image,) = app.viewer.open(unlike[1], plugin="napari-lacpattern")
    app.wait(lambda: app.review and app.review.slide.path == unlike[1])
    assert list(app.viewer.layers) == [image, *app.overlay.layers]
    assert app.viewer.layers.selection.active is app.overlay.classes


def test_a_slide_with_no_pixel_size_is_shown_in_pixels_and_the_next_in_um(window, unlike, tmp_path):
    unsized = samples.write_slide(tmp_path / "c.svs", samples.stained((500, 600)), 352.78)
    app = window(unlike[0], unsized)
    app.key("PgDown")
    app.wait(lambda: app.state.needs_pixel_size)
    assert [str(layer.units[0]) for layer in app.viewer.layers] == ["pixel"]
    go(app, "PgDown", unlike[0])
    assert [str(layer.units[0]) for layer in app.viewer.layers] == ["micrometer"] * 3
