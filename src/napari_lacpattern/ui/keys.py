"""The keys. napari's viewer, image and labels layers use none of them for anything else."""

from __future__ import annotations

from napari_lacpattern.classes import Label
from napari_lacpattern.ui.tools import Tool

CLASS_KEYS = {
    label: f"Shift+{letter}" for label, letter in zip(list(Label)[1:], "LAPMSCNUTX", strict=True)
}
TOOL_KEYS = dict(zip(Tool, "SADGWR", strict=True))
KEYS = {
    "hide": "H",
    "outline": "Shift+H",
    "uncertainty": "U",
    "check": "N",
    "accept": "K",
    "not_this": "T",
    "revert": "Q",
    "add_tissue": "I",
    "look_again": "J",
    "learn": "Shift+J",
    "smaller": ",",
    "larger": ".",
    "previous_slide": "PageUp",
    "next_slide": "PageDown",
}
# These mean here what they mean in napari.
USUAL_KEYS = {
    "undo": "Control+Z",
    "redo": "Control+Shift+Z",
    "close_outline": "Enter",
    "cancel": "Escape",
    "pan": "Space",
}
