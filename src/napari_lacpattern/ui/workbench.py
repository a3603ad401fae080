"""All that the plugin adds to one napari window. It outlives the dock, which may be closed."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from app_model.types import KeyBinding, KeyCode, KeyMod

from napari_lacpattern.app.start import make_app
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.ui.actions import actions
from napari_lacpattern.ui.layers import Layers
from napari_lacpattern.ui.link import Link
from napari_lacpattern.ui.overlay import Overlay
from napari_lacpattern.ui.tools import Tools

if TYPE_CHECKING:
    from napari import Viewer
    from napari.layers import Layer

# Cmd on a Mac, and Ctrl elsewhere.
_PLATFORM_KEYS = {
    "Control+Z": KeyBinding.from_int(KeyMod.CtrlCmd | KeyCode.KeyZ),
    "Control+Shift+Z": KeyBinding.from_int(KeyMod.CtrlCmd | KeyMod.Shift | KeyCode.KeyZ),
    **{
        f"Control+{n}": KeyBinding.from_int(KeyMod.CtrlCmd | KeyCode[f"Digit{n}"]) for n in range(6)
    },
}


class Workbench:
    _open: ClassVar[dict[int, Workbench]] = {}

    def __init__(self, viewer: Viewer, workspace: Workspace | None) -> None:
        self.viewer = viewer
        self.link = Link(make_app(workspace))
        self.layers = Layers(viewer, self.link)
        self.tools = Tools(self.layers)
        self.actions = actions(self.layers, self.tools)
        self._bind(viewer)
        self.layers.overlay_made.connect(self._on_overlay)
        self.link.window_gone.connect(self.close)

    @classmethod
    def of(cls, viewer: Viewer, workspace: Workspace | None = None) -> Workbench:
        """The window's workbench, made on first use."""
        viewer = getattr(viewer, "__wrapped__", viewer)  # Plugins are handed a new proxy each time.
        if id(viewer) not in cls._open:
            cls._open[id(viewer)] = cls(viewer, workspace)
        return cls._open[id(viewer)]

    def close(self) -> None:
        if self._open.pop(id(self.viewer), None):
            self.tools.close()
            self.layers.close()
            self.link.close()

    def _on_overlay(self, overlay: Overlay) -> None:
        # A labels layer has keys of its own for undo, which would come before the viewer's.
        for layer in (overlay.classes, overlay.marks):
            self._bind(layer)
            # The status bar would advertise napari's own painting tools.
            layer.events.help.connect(_clear_help)
            layer.help = self.viewer.help = ""
        self.viewer.layers.selection.active = overlay.classes

    def _bind(self, target: Viewer | Layer) -> None:
        for key, _, _, run in self.actions.values():
            target.bind_key(_PLATFORM_KEYS.get(key, key), _on_key(run), overwrite=True)


def _on_key(run: Callable[[], Any]) -> Callable[[Any], Any]:
    def pressed(_: Any) -> None:
        run()

    def held(_: Any) -> Any:
        yield from run()

    return held if inspect.isgeneratorfunction(run) else pressed


def _clear_help(event: Any) -> None:
    event.source.help = ""
