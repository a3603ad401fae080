"""The questions that need a window of their own."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from magicgui.widgets import Container, Widget
from qtpy.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QInputDialog,
    QPushButton,
    QWidget,
)

from napari_lacpattern.errors import UserError
from napari_lacpattern.slide.formats import READERS
from napari_lacpattern.ui.widgets.parts import column, text


def slides(parent: QWidget, title: str) -> list[Path]:
    kinds = f"Slides and fields ({' '.join(f'*{suffix}' for suffix in READERS)});;All files (*)"
    return [Path(name) for name in QFileDialog.getOpenFileNames(parent, title, "", kinds)[0]]


def existing_file(parent: QWidget, title: str, kinds: str) -> Path | None:
    name = QFileDialog.getOpenFileName(parent, title, "", kinds)[0]
    return Path(name) if name else None


def existing_folder(parent: QWidget, title: str) -> Path | None:
    name = QFileDialog.getExistingDirectory(parent, title)
    return Path(name) if name else None


def new_file(
    parent: QWidget, title: str, stem: str, kinds: Mapping[str, str]
) -> tuple[Path, str] | None:
    """`kinds` gives each kind of file's suffix. Returns the path, and the kind that was chosen."""
    filters = {f"{kind} (*{suffix})": kind for kind, suffix in kinds.items()}
    suggested = re.sub(r"[^\w .=+-]", "_", stem).strip(". ")[:100] or "untitled"
    name, chosen = QFileDialog.getSaveFileName(parent, title, suggested, ";;".join(filters))
    if not name:
        return None
    path, kind = Path(name), filters.get(chosen, next(iter(kinds)))
    if kinds[kind] and path.suffix.lower() not in kinds.values():
        path = Path(name + kinds[kind])
        if path.exists():  # The dialog has not asked about this name.
            raise UserError(f"{path}: already exists; type the whole name to replace it")
    elif kinds[kind] != path.suffix.lower():
        kind = next((k for k, suffix in kinds.items() if suffix == path.suffix.lower()), kind)
    return path, kind


def new_folder(parent: QWidget, title: str, stem: str) -> Path | None:
    chosen = new_file(parent, title, stem, {"New folder": ""})
    return chosen[0] if chosen else None


def typed(parent: QWidget, title: str, question: str, default: str = "") -> str | None:
    answer, accepted = QInputDialog.getText(parent, title, question, text=default)
    return answer.strip() or None if accepted else None


def form(
    parent: QWidget, title: str, words: str, fields: Sequence[Widget], verb: str
) -> list[Any] | None:
    """The fields' values, or None if the user cancels."""
    dialog = QDialog(parent)
    dialog.setWindowTitle(title)
    dialog.setMinimumWidth(440)
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
    buttons.addButton(go := QPushButton(verb), QDialogButtonBox.ButtonRole.AcceptRole)
    go.setDefault(True)
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    container: Any = Container(widgets=fields)
    layout = column(text(words), container.native, buttons)
    layout.setContentsMargins(12, 12, 12, 12)
    dialog.setLayout(layout)
    values = [field.value for field in container] if dialog.exec() else None
    dialog.deleteLater()
    return values
