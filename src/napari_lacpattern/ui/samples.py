"""File > Open Sample."""

from __future__ import annotations

from napari_lacpattern.ui.reader import LayerData, read_slide


def synthetic_sample() -> list[LayerData]:
    from napari_lacpattern.demo import demo_slide

    return read_slide(demo_slide())


def tcga_sample() -> list[LayerData]:
    """The download runs in the dock, with progress and Cancel, and then opens there."""
    import napari
    from qtpy.QtCore import QTimer

    from napari_lacpattern.app.commands.cases import open_tcga_sample
    from napari_lacpattern.tcga import NAME, fetch_tcga_slide
    from napari_lacpattern.ui.window import open_dock

    if (viewer := napari.current_viewer()) is None:
        return read_slide(fetch_tcga_slide())
    open_dock(viewer).bench.link.send(open_tcga_sample)
    # napari insists on a layer, so it is given one that is gone before anything is drawn.
    QTimer.singleShot(0, lambda: viewer.layers.remove(NAME))
    return [([], {"name": NAME}, "points")]
