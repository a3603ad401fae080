"""Opening the dock, and a napari window that is laid out for reviewing."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import napari
import numpy as np
from napari.layers import Labels
from qtpy.QtWidgets import QDockWidget

from napari_lacpattern.app.commands import cases, models
from napari_lacpattern.models.model import Model, source_of
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.ui.workbench import Workbench

if TYPE_CHECKING:
    from napari_lacpattern.ui.widgets.dock import ReviewDock

PLUGIN = "napari-lacpattern"


def open_dock(viewer: napari.Viewer) -> ReviewDock:
    holder, widget = viewer.window.add_plugin_dock_widget(PLUGIN, "Review")
    holder.show()
    dock: ReviewDock = widget
    return dock


def favour_the_window() -> None:
    """Tune the interpreter against stalls. It affects the whole process, so a plugin may not."""
    sys.setswitchinterval(0.001)  # Each Qt call may wait this long for a background thread.
    Labels(np.zeros((1, 1), np.uint8))  # The first one imports pandas, which is then frozen too.
    gc.freeze()  # Each full collection would walk all of napari.
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, 100 * old)  # napari makes one anyway when a slide is closed.


def view(
    slides: Iterable[Path | str] | Path | str = (),
    *,
    workspace: Workspace | None = None,
    model: Model | Path | str | None = None,
    device: str = "auto",
    viewer: napari.Viewer | None = None,
) -> ReviewDock:
    """Show `slides` as one case. In a script, call `napari.run()` to keep the window open."""
    viewer = viewer or napari.Viewer(title="Lung growth patterns")
    link = Workbench.of(viewer, workspace).link
    link.send(models.use_device, device)
    dock = open_dock(viewer)
    # The slide needs the room. The Window menu brings these back.
    for other in dock.main_window.findChildren(QDockWidget):
        if not other.isAncestorOf(dock):
            other.hide()
    source = source_of(model)
    paths = [slides] if isinstance(slides, str | Path) else slides
    link.send(cases.open_slides, list(map(Path, paths)), source)
    return dock
