"""Opening the dock, and a napari window that is laid out for reviewing."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import napari
from qtpy.QtWidgets import QDockWidget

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


def open_window(
    workspace: Workspace,
    slides: Sequence[Path] = (),
    *,
    model: str | None = None,
    device: str = "auto",
    viewer: napari.Viewer | None = None,
) -> ReviewDock:
    """Show `slides` as one case. Call `napari.run()` afterwards to keep the window open."""
    viewer = viewer or napari.Viewer(title="Lung growth patterns")
    bench = Workbench.of(viewer, workspace)
    bench.mapping.wanted, bench.mapping.device = model, device
    dock = open_dock(viewer)
    # The slide needs the room. The Window menu brings these back.
    for other in dock.main_window.findChildren(QDockWidget):
        if not other.isAncestorOf(dock):
            other.hide()
    if slides:
        bench.session.open(slides)
    return dock
