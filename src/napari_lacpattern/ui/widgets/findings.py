"""What only the pathologist can state: the specimen, its sizes, and other findings."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, get_args

from magicgui.widgets import CheckBox, ComboBox, Container, LineEdit

from napari_lacpattern.app.commands import cases
from napari_lacpattern.app.state import State
from napari_lacpattern.report.findings import MAX_COMMENT, MAX_SITE, STATED, Margins, Presence
from napari_lacpattern.report.report import Report
from napari_lacpattern.ui.widgets.parts import Panel, column, text
from napari_lacpattern.ui.workbench import Workbench

_OPTIONAL = "All of these are optional. What you do not state is left out of the report."
_SIGNED = "This is a signed version. To change it, choose Amend on the Report tab."


class FindingsForm(Panel):
    def __init__(self, bench: Workbench, fields: dict[str, Any]) -> None:
        """`fields` are magicgui widgets, by the name of their finding."""
        super().__init__(bench)
        self.fields, self._showing = fields, False
        self._shown: dict[str, object] = {}
        for name, field in fields.items():
            signal = field.native.editingFinished if isinstance(field, LineEdit) else field.changed
            signal.connect(partial(self._save, name))
        self._form: Any = Container(widgets=list(fields.values()))
        self._form.margins = (0, 0, 0, 0)
        self._form.native.layout().setSpacing(2)
        self.setLayout(column(self._form.native))

    def show_report(self, report: Report) -> None:
        findings = report.findings
        self.setEnabled(report.signature is None and bool(report.slides))
        self._showing = True
        for name, field in self.fields.items():
            value = getattr(findings, name)
            if name == "invasive_size_mm" and findings.invasive_line:
                value = report.invasive_size_mm
            if isinstance(field, CheckBox):
                field.value = bool(value)
            elif not (isinstance(field, LineEdit) and field.native.hasFocus()):
                field.value = f"{value:g}" if isinstance(value, float) else value or ""
            self._shown[name] = (
                field.value if not field.native.hasFocus() else self._shown.get(name)
            )
        self._showing = False

    def _save(self, name: str, *_: object) -> None:
        if self._showing:
            return
        value = self.fields[name].value
        if value != self._shown.get(name):
            self._shown[name] = value
            self.send(cases.state, **{name: value if name == "prior_therapy" else value or None})


class FindingsPanel(Panel):
    """The Findings tab. It shows the version that the Report tab does."""

    def __init__(self, bench: Workbench, signed: Callable[[], Report | None]) -> None:
        super().__init__(bench)
        self._signed, self._words = signed, text()
        self.form = FindingsForm(bench, {name: _stated_field(name) for name in STATED})
        self.setLayout(layout := column(self._words, self.form))
        layout.addStretch()
        self.watch(self._show, "report", "signed", when_visible=True)

    def _show(self, state: State) -> None:
        self._words.setText(_SIGNED if self._signed() else _OPTIONAL)
        self.form.show_report(self._signed() or state.report)


def specimen_fields() -> dict[str, Any]:
    """The findings on which the grade or the size depends."""
    specimens = [("Not stated", ""), ("Resection", "resection"), ("Biopsy", "biopsy")]
    return {
        "specimen": ComboBox(label="Specimen", choices=specimens),
        "prior_therapy": CheckBox(text="Prior therapy"),
        "mucinous": CheckBox(text="Mucinous"),
        "total_size_mm": LineEdit(
            label="Total size, mm", tooltip="Gives an estimate of the invasive size"
        ),
        "invasive_size_mm": LineEdit(
            label="Invasive size, mm", tooltip="Type it, or use the Ruler"
        ),
    }


def _stated_field(name: str) -> Any:
    if most := {"site": MAX_SITE, "comment": MAX_COMMENT}.get(name):
        field = LineEdit(label=STATED[name])
        field.native.setMaxLength(most)
        field.native.setPlaceholderText("Not stated")
        return field
    answers = get_args(Margins if name == "margins" else Presence)
    choices = [("Not stated", ""), *((each.capitalize(), each) for each in answers)]
    return ComboBox(label=STATED[name], choices=choices)
