"""Opening the dock, and a napari window that is laid out for reviewing."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Iterable, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import napari
from qtpy.QtWidgets import QDockWidget, QOpenGLWidget

from napari_lacpattern.app.commands import cases, models, worklist
from napari_lacpattern.models.model import Model, source_of
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.ui.workbench import Workbench

if TYPE_CHECKING:
    from napari_lacpattern.ui.widgets.dock import ReviewDock

PLUGIN = "napari-lacpattern"
_PICTURE_S = 5  # A slide that does not open is never drawn.


def open_dock(viewer: napari.Viewer) -> ReviewDock:
    holder, widget = viewer.window.add_plugin_dock_widget(PLUGIN, "Review")
    holder.show()
    dock: ReviewDock = widget
    return dock


def favour_the_window() -> None:
    """Tune the interpreter against stalls. It affects the whole process, so a plugin may not."""
    sys.setswitchinterval(0.001)  # Each Qt call may wait this long for a background thread.
    # Or the first slide would wait for these, and mostly on the UI thread.
    for module in ("pandas", "scipy.linalg", "zarr"):
        import_module(module)
    import_module("pint").get_application_registry().parse_expression("um")  # Reads all units.
    gc.freeze()  # Each full collection would walk all of napari.
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, 100 * old)  # Each change of slide makes one anyway.
    gc.enable()


def run(slides: Sequence[Path], workspace: Workspace, model: str | None, device: str) -> None:
    """Be the whole program. All that only the map needs waits until the picture is on screen."""
    bench = Workbench.of(viewer := _new_viewer(), workspace)
    is_drawn, is_ready = bench.link.app.has_picture, bench.link.app.may_show_maps
    is_drawn.clear()
    is_ready.clear()
    window = view(slides, model=model, device=device, viewer=viewer).main_window
    window.showMaximized()

    def on_frame() -> None:
        if not slides or (viewer.layers and viewer.layers[0].loaded):
            is_drawn.set()

    def get_ready() -> None:
        is_drawn.wait(_PICTURE_S)
        is_drawn.set()
        try:
            favour_the_window()
        finally:
            is_ready.set()

    for canvas in window.findChildren(QOpenGLWidget):
        canvas.frameSwapped.connect(on_frame)
    threading.Thread(target=get_ready).start()
    napari.run()
    is_drawn.set()
    bench.close()


def _new_viewer() -> napari.Viewer:
    """Its welcome screen has tips about things that a slide does not have."""
    return napari.Viewer(title="Lung growth patterns", show_welcome_screen=False)


def view(
    slides: Iterable[Path | str] | Path | str = (),
    *,
    workspace: Workspace | None = None,
    model: Model | Path | str | None = None,
    device: str = "auto",
    viewer: napari.Viewer | None = None,
) -> ReviewDock:
    """Show `slides` as one case or, with none, the worklist. In a script, then `napari.run()`."""
    viewer = viewer or _new_viewer()
    link = Workbench.of(viewer, workspace).link
    link.send(models.use_device, device)
    dock = open_dock(viewer)
    # The slide needs the room. The Window menu brings these back.
    for other in dock.main_window.findChildren(QDockWidget):
        if not other.isAncestorOf(dock):
            other.hide()
    source = source_of(model)
    paths = [slides] if isinstance(slides, str | Path) else slides
    link.send(cases.open_slides, paths := list(map(Path, paths)), source)
    if not paths:
        link.send(worklist.show)
    return dock
