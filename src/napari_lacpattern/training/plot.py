"""The picture of an evaluation: its confusion matrix and ROC curves."""

from __future__ import annotations

import io
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.files import write_export
from napari_lacpattern.training.metrics import Confusion, Curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")


def write_plot(
    path: Path,
    title: str,
    confusion: Confusion,
    curves: dict[str, dict[Label, Curve]],
    force: bool = False,
) -> None:
    from matplotlib.figure import Figure

    if path.suffix.lower() not in SUFFIXES:
        raise UserError(f"{path}: a plot's name must end in one of {' '.join(SUFFIXES)}")
    figure = Figure(figsize=(5.5 * (1 + len(curves)), 5.8), layout="constrained")
    figure.suptitle(title, fontsize="medium", parse_math=False)
    _draw_confusion(figure.add_subplot(1, 1 + len(curves), 1), confusion)
    for place, (name, by_class) in enumerate(curves.items(), 2):
        _draw_curves(figure.add_subplot(1, 1 + len(curves), place, title=name), by_class)
    figure.savefig(picture := io.BytesIO(), format=path.suffix[1:].lower(), dpi=120)
    write_export(path, picture.getvalue(), force=force)


def _draw_confusion(axes: Axes, confusion: Confusion) -> None:
    names, areas = [label.text for label in confusion.classes], confusion.matrix
    percent = 100 * areas / np.maximum(areas.sum(axis=1, keepdims=True), 1e-30)
    axes.imshow(percent, cmap="Blues", vmin=0, vmax=100)
    for (row, column), value in np.ndenumerate(percent):
        text = f"{value:.0f}" if areas[row].any() else "–"
        axes.text(column, row, text, ha="center", va="center", color="w" if value > 55 else "k")
    axes.set_xticks(range(len(names)), names, rotation=40, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(title="% of each labelled class", xlabel="Map", ylabel="Labels")


def _draw_curves(axes: Axes, curves: dict[Label, Curve]) -> None:
    from matplotlib.patheffects import withStroke

    axes.plot([0, 1], [0, 1], ":", color="grey")
    for label, (false_rate, true_rate, auc) in curves.items():
        axes.plot(
            false_rate,
            true_rate,
            color=label.colour,
            linewidth=2,
            label=f"{label.text}, AUC {auc:.3f}",
            path_effects=[withStroke(linewidth=3, foreground="0.3")],  # Some colours are pale.
        )
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity", aspect="equal")
    if curves:
        axes.legend(loc="lower right")
