"""The questions that need a window of their own."""

from __future__ import annotations

import html
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from magicgui.widgets import ComboBox, Container, LineEdit, Widget
from qtpy.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QInputDialog,
    QPushButton,
    QWidget,
)

from napari_lacpattern.app.state import Form, Question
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
    elif kinds[kind] != path.suffix.lower():
        kind = next((k for k, suffix in kinds.items() if suffix == path.suffix.lower()), kind)
    return path, kind


def typed(parent: QWidget, title: str, question: str, default: str = "") -> str | None:
    answer, accepted = QInputDialog.getText(parent, title, question, text=default)
    return answer.strip() or None if accepted else None


def fill_in(parent: QWidget, form: Form) -> list[Any] | None:
    """The answers, or None if the user cancels."""
    answers = _ask(parent, form) if form.questions else []
    if answers is None or form.save_as is None:
        return answers
    chosen = new_file(parent, form.title, form.save_as, form.kinds)
    return [*answers, *chosen] if chosen else None


def _ask(parent: QWidget, form: Form) -> list[Any] | None:
    dialog = QDialog(parent)
    dialog.setWindowTitle(form.title)
    dialog.setMinimumWidth(440)
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
    buttons.addButton(go := QPushButton(form.verb), QDialogButtonBox.ButtonRole.AcceptRole)
    go.setDefault(True)
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    container: Any = Container(widgets=list(map(_field, form.questions)))
    layout = column(text(form.words), container.native, buttons)
    layout.setContentsMargins(12, 12, 12, 12)
    dialog.setLayout(layout)
    container[0].native.setFocus()
    is_accepted = dialog.exec()
    pairs = zip(form.questions, container, strict=True)
    answers = [q.choices[field.value] if q.choices else field.value for q, field in pairs]
    dialog.deleteLater()
    return answers if is_accepted else None


def _field(question: Question) -> Widget:
    label = f"<span>{html.escape(question.label)}</span>"
    if choices := list(question.choices or ()):
        return ComboBox(label=label, choices=choices, value=question.default or choices[0])
    field = LineEdit(label=label, value=question.default)
    field.native.setMaxLength(question.most)
    return field
