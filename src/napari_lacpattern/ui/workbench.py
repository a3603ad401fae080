"""All that the plugin adds to one napari window. It outlives the dock, which may be closed."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from app_model.types import KeyBinding, KeyCode, KeyMod
from qtpy.QtCore import QObject, Signal

from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.ui.editor import Editor
from napari_lacpattern.ui.evidence import Evidence
from napari_lacpattern.ui.keys import CLASS_KEYS, KEYS, TOOL_KEYS, USUAL_KEYS
from napari_lacpattern.ui.mapping import Mapping
from napari_lacpattern.ui.overlay import DEFAULT_OPACITY
from napari_lacpattern.ui.session import Session
from napari_lacpattern.ui.tools import Tools

if TYPE_CHECKING:
    from napari import Viewer
    from napari.layers import Layer

# Cmd on a Mac, and Ctrl elsewhere.
_PLATFORM_KEYS = {
    USUAL_KEYS["undo"]: KeyBinding.from_int(KeyMod.CtrlCmd | KeyCode.KeyZ),
    USUAL_KEYS["redo"]: KeyBinding.from_int(KeyMod.CtrlCmd | KeyMod.Shift | KeyCode.KeyZ),
}


class Workbench(QObject):
    display_changed = Signal()

    _open: ClassVar[dict[int, Workbench]] = {}

    def __init__(self, viewer: Viewer, workspace: Workspace) -> None:
        super().__init__()
        self.viewer = viewer
        self.session = session = Session(viewer, workspace)
        self.mapping = Mapping(session)
        self.editor = editor = Editor(session)
        self.evidence = evidence = Evidence(session, editor)
        self.tools = tools = Tools(session, editor)
        self.opacity, self.outlines = DEFAULT_OPACITY, False
        self.commands: dict[str, Callable[[], Any]] = {
            "hide": self.toggle_overlay,
            "outline": lambda: self.set_display(self.opacity, not self.outlines),
            "uncertainty": lambda: evidence.show_uncertainty(not evidence.shows_uncertainty),
            "check": evidence.check_next,
            "accept": editor.accept,
            "not_this": editor.not_this,
            "revert": editor.revert,
            "add_tissue": editor.add_tissue,
            "look_again": editor.look_again,
            "learn": editor.learn,
            "smaller": lambda: tools.resize_brush(tools.brush_px / 1.3),
            "larger": lambda: tools.resize_brush(tools.brush_px * 1.3),
            "previous_slide": partial(session.step, -1),
            "next_slide": partial(session.step, 1),
            "undo": editor.undo,
            "redo": editor.redo,
            "close_outline": tools.close_outline,
            "cancel": self._cancel,
            "pan": tools.hold_to_pan,
        }
        self._bind(viewer)
        session.slide_changed.connect(self._on_slide)

    @classmethod
    def of(cls, viewer: Viewer, workspace: Workspace | None = None) -> Workbench:
        """The window's workbench, made on first use."""
        viewer = getattr(viewer, "__wrapped__", viewer)  # Plugins are handed a new proxy each time.
        if id(viewer) not in cls._open:
            cls._open[id(viewer)] = cls(viewer, workspace or Workspace())
        return cls._open[id(viewer)]

    def toggle_overlay(self) -> None:
        if overlay := self.session.overlay:
            overlay.set_visible(not overlay.visible)
        self.display_changed.emit()

    def set_display(self, opacity: float, outlines: bool) -> None:
        self.opacity, self.outlines = opacity, outlines
        if overlay := self.session.overlay:
            overlay.classes.opacity = 1 if outlines else opacity
            if overlay.classes.contour != 2 * outlines:
                overlay.classes.contour = 2 * outlines
        self.display_changed.emit()

    def close(self) -> None:
        if self._open.pop(id(self.viewer), None):
            self.tools.close()
            self.mapping.close()
            self.session.close()

    def _cancel(self) -> None:
        self.tools.cancel()
        self.evidence.show_all()

    def _on_slide(self) -> None:
        if overlay := self.session.overlay:
            # A labels layer has keys of its own for undo, which would come before the viewer's.
            for layer in (overlay.classes, overlay.marks):
                self._bind(layer)
                # The status bar would advertise napari's own painting tools.
                layer.events.help.connect(_clear_help)
                layer.help = self.viewer.help = ""
            self.viewer.layers.selection.active = overlay.classes
            self.set_display(self.opacity, self.outlines)

    def _bind(self, target: Viewer | Layer) -> None:
        actions = {key: self.commands[name] for name, key in (KEYS | USUAL_KEYS).items()}
        actions |= {key: partial(self.editor.pick, label) for label, key in CLASS_KEYS.items()}
        actions |= {key: partial(self.tools.use, tool) for tool, key in TOOL_KEYS.items()}
        for key, action in actions.items():
            target.bind_key(_PLATFORM_KEYS.get(key, key), self._on_key(action), overwrite=True)

    def _on_key(self, action: Callable[[], Any]) -> Callable[[Any], Any]:
        def pressed(_: Any) -> None:
            with self.session.tasks.guarded():
                action()

        def held(_: Any) -> Any:
            yield from action()

        return held if inspect.isgeneratorfunction(action) else pressed


def _clear_help(event: Any) -> None:
    event.source.help = ""
