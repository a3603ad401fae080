"""Each action, with its key and the words on its button.

napari's viewer, image and labels layers use none of these keys for anything else, apart from the
usual ones, which mean here what they mean there.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from napari_lacpattern.app.commands import (
    cases,
    editing,
    evidence,
    gallery,
    learning,
    looking,
    spot_check,
)
from napari_lacpattern.classes import CLASSES, Label
from napari_lacpattern.ui import view
from napari_lacpattern.ui.layers import Layers
from napari_lacpattern.ui.tools import Tool, Tools

USUAL_KEYS = {"Control+Z", "Control+Shift+Z", "Enter", "Escape", "Space", "Left", "Right"}

_ARROWS = {"Left": (-0.25, 0), "Right": (0.25, 0), "Up": (0, -0.25), "Down": (0, 0.25)}
_MOVING = {*_ARROWS, *(f"{power}×" for power in view.POWERS)}
_TOOLS = {
    Tool.SELECT: ("S", "Click a region to select it"),
    Tool.LASSO: ("A", "Draw around an area to select it"),
    Tool.BRUSH: ("D", "Paint with the marked class"),
    Tool.POLYGON: ("G", "Fill an outline with the marked class"),
    Tool.ERASER: ("W", "Wipe corrections away"),
    Tool.RULER: ("R", "Measure, and keep the line"),
    Tool.PIN: ("Shift+D", "Leave a pin with a note"),
}


class Action(NamedTuple):
    key: str
    title: str
    tip: str
    run: Callable[[], Any]


def actions(layers: Layers, tools: Tools) -> dict[object, Action]:
    """By name, class or tool."""

    def sent(command: Callable[..., Any], *arguments: object) -> Callable[[], None]:
        return partial(layers.link.send, command, *arguments)

    def hide() -> None:
        layers.show_map(not (layers.overlay and layers.overlay.visible))

    def cancel() -> None:
        tools.cancel()
        layers.link.send(evidence.show_all)

    table: dict[object, tuple[str, str, str, Callable[[], Any]]] = {
        "accept": ("K", "Accept", "It is right: keep it as training data", sent(gallery.accept)),
        "not_this": ("T", "Not this", "Take the model's next choice", sent(editing.not_this)),
        "revert": ("Q", "Revert", "Remove the corrections here", sent(editing.revert)),
        "add_tissue": ("I", "Add tissue", "It was taken for glass", sent(editing.add_tissue)),
        "look_again": ("J", "Look again", "Preview eight orientations", sent(editing.look_again)),
        "similar": ("Shift+F", "Find similar", "In all the case", sent(gallery.like_selection)),
        "accept_similar": (
            "Shift+K",
            "Accept all",
            "Give all that is outlined the class",
            sent(learning.accept_similar),
        ),
        "undo": ("Control+Z", "Undo", "Take back the last change", sent(editing.undo)),
        "redo": ("Control+Shift+Z", "Redo", "Make it again", sent(editing.redo)),
        "check": ("N", "Next to check", "Where the grade is at stake", sent(evidence.check_next)),
        "learn": ("Shift+J", "Learn from my corrections", "It can be undone", sent(learning.learn)),
        "hide": ("H", "Hide map", "See the bare slide", hide),
        "outlines": ("Shift+H", "Outlines", "Only borders", sent(evidence.toggle, "outlines")),
        "uncertainty": (
            "U",
            "Uncertainty",
            "Darken where the vote was close",
            sent(evidence.toggle, "shows_uncertainty"),
        ),
        "overview": (
            "Shift+O",
            "Overview",
            "The whole slide, in a corner",
            sent(evidence.toggle, "shows_overview"),
        ),
        "unseen": (
            "Shift+G",
            "Next unseen",
            "Go to tumour that you have not seen",
            sent(looking.next_unseen),
        ),
        "picture": (
            "Shift+E",
            "Save picture…",
            "What is in view, at full resolution",
            sent(looking.ask_to_save_picture),
        ),
        "fit": ("Control+0", "Fit", "Show the whole slide", layers.fit),
        "previous_slide": ("PageUp", "Previous", "Show the previous slide", sent(cases.step, -1)),
        "next_slide": ("PageDown", "Next", "Show the next slide", sent(cases.step, 1)),
        "smaller": (",", "Smaller brush", "", lambda: tools.resize_brush(tools.brush_px / 1.3)),
        "larger": (".", "Larger brush", "", lambda: tools.resize_brush(tools.brush_px * 1.3)),
        "close_outline": ("Enter", "Close the outline", "", tools.close_outline),
        "cancel": ("Escape", "Deselect", "", cancel),
        "pan": ("Space", "Move the slide", "", tools.hold_to_pan),
    }
    for label, letter in zip(CLASSES, "LAPMSCNUTX", strict=True):
        tip = "Paint with this class, or give it to the selection"
        table[label] = f"Shift+{letter}", label.title, tip, sent(gallery.pick, label)
    for number, power in enumerate(view.POWERS, 1):
        magnify = partial(view.magnify, layers.viewer, power)
        table[f"{power}×"] = f"Control+{number}", f"{power}×", "Go to this magnification", magnify
    for key, (right, down) in _ARROWS.items():
        table[key] = key, key, "", partial(view.pan, layers.viewer, right, down)
    for tool, (key, tip) in _TOOLS.items():
        table[tool] = key, tool.value, tip, partial(tools.use, tool)

    def run(name: object, usual: Callable[[], Any]) -> None:
        """During a spot check, the keys that have no part in it do nothing."""
        if (asking := layers.link.state.asking) is None or name in _MOVING:
            usual()
        elif name in ("undo", "cancel"):
            layers.link.send(spot_check.back if name == "undo" else spot_check.stop)
        elif asking.is_shown and (isinstance(name, Label) or name == "not_this"):
            answer = name if isinstance(name, Label) else None
            layers.link.send(spot_check.answer, asking.spot, answer)

    return {
        name: Action(key, title, tip, usual if name == "pan" else partial(run, name, usual))
        for name, (key, title, tip, usual) in table.items()
    }
