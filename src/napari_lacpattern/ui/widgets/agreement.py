"""Two readers' agreement, in a window of its own."""

from __future__ import annotations

from collections.abc import Sequence

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QGridLayout, QLabel

from napari_lacpattern.app.commands import comparing
from napari_lacpattern.app.listing import Compared
from napari_lacpattern.study.agreement import Kappa
from napari_lacpattern.ui.widgets.parts import Panel, column, pixmap, row, stretchy, text

_PLOT_PX = 940


class AgreementWindow(QDialog):
    def __init__(self, parent: Panel, compared: Compared) -> None:
        super().__init__(parent.window())
        found, (first, second) = compared.agreement, compared.agreement.readers
        self.setWindowTitle("Agreement")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        count = len(found.results)
        title = text(f"{first} and {second}, on {count} case{'s' * (count > 1)}", bold=True)
        save = parent.button("Save plot…", lambda: parent.send(comparing.ask_to_save_plot, found))
        self.kappas = text(
            f"Grade: {_kappa(found.grade)}\nPredominant pattern: {_kappa(found.predominant)}"
        )
        lines = [[f"{second} less {first}", "Mean, points", "Mean absolute", "95% limits"]]
        for name, gap in found.as_json()["differences"].items():
            numbers = [gap["mean"]], [gap["mean_absolute"]], gap["limits"]
            lines.append([name.replace("_", " ").capitalize(), *map(_range, numbers)])
        table = QGridLayout()
        for place, cells in enumerate(lines):
            for line, words in enumerate(cells):
                table.addWidget(stretchy(text(words, bold=not line)), line, place)
            table.setColumnStretch(place, 1)
        plot, picture = QLabel(), pixmap(compared.plot)
        scale, smooth = self.devicePixelRatioF(), Qt.TransformationMode.SmoothTransformation
        picture = picture.scaledToWidth(round(_PLOT_PX * scale), smooth)
        picture.setDevicePixelRatio(scale)
        plot.setPixmap(picture)
        layout = column(row(stretchy(title), save), self.kappas, table, plot)
        layout.setContentsMargins(12, 12, 12, 12)
        self.setLayout(layout)
        for label in self.findChildren(QLabel):
            label.setWordWrap(False)


def _kappa(kappa: Kappa) -> str:
    if kappa.value is None:
        why = "only one value was ever given" if kappa.cases else "no case has both readers' values"
        return f"no kappa, as {why}"
    interval = _range(kappa.interval, 2)
    return f"Cohen's kappa {kappa.value:.2f} (95% interval {interval}), on {kappa.cases} case(s)"


def _range(values: Sequence[float | None] | None, digits: int = 1) -> str:
    return " to ".join(f"{x:.{digits}f}" for x in values or () if x is not None) or "–"
