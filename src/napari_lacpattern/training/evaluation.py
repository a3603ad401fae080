"""Scoring a model on labelled fields, by the code that maps slides."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.models.model import Model
from napari_lacpattern.progress import Progress, silent, tracked
from napari_lacpattern.training.agreement import Agreement, Areas, agreement
from napari_lacpattern.training.fields import Field
from napari_lacpattern.training.metrics import (
    NAMED_TUMOUR,
    Confusion,
    Curve,
    PatternLists,
    by_name,
    pixel_curves,
)
from napari_lacpattern.training.plot import write_plot

_NAMES_SHOWN = 5
_SLIDES_SHOWN = 40


@dataclass(frozen=True, eq=False)
class Evaluation:
    model: str
    slides: list[tuple[str, Confusion]]
    """Images that were cut from one slide are counted together, under the name of the first."""
    histogram: Areas
    seen_in_training: list[str]
    synthetic: bool
    patterns_merged: bool
    """Only the labels, or only the model, name patterns, so all of them count as `tumour`."""

    @cached_property
    def pooled(self) -> Confusion:
        return Confusion(np.sum([confusion.areas for _, confusion in self.slides], axis=0))

    @property
    def accuracy(self) -> float:
        return self.pooled.accuracy

    @property
    def f1(self) -> dict[Label, float]:
        """For each class that is in the labels or on the map."""
        return self.pooled.f1

    @cached_property
    def curves(self) -> dict[Label, Curve]:
        return pixel_curves(self.histogram, self.pooled.classes)

    @cached_property
    def patterns(self) -> PatternLists | None:
        return PatternLists.of([confusion for _, confusion in self.slides])

    @property
    def caveats(self) -> list[str]:
        notes = []
        if seen := self.seen_in_training:
            more = f" and {len(seen) - _NAMES_SHOWN} more" if len(seen) > _NAMES_SHOWN else ""
            names = ", ".join(seen[:_NAMES_SHOWN]) + more
            notes.append(f"In the model's training data, so these scores flatter it: {names}.")
        if self.synthetic:
            notes.append("Scores on synthetic slides say nothing about real tissue.")
        if self.patterns_merged:
            notes.append("Patterns count as tumour, as only the labels or the model name them.")
        return notes

    def scores(self) -> dict[str, Any]:
        """The pooled figures. They name no slide, so they can go in a model's card."""
        return self.pooled.as_json() | {
            "auc": by_name({label: curve.auc for label, curve in self.curves.items()}),
            "tumour_vs_non_tumour": self.pooled.tumour_as_one().as_json(),
            "pattern_lists": self.patterns.as_json() if self.patterns else None,
            "patterns_merged": self.patterns_merged,
            "synthetic": self.synthetic,
        }

    def as_json(self) -> dict[str, Any]:
        return {
            "model": self.model,
            **self.scores(),
            "seen_in_training": self.seen_in_training,
            "slides": [{"name": name, **confusion.as_json()} for name, confusion in self.slides],
        }

    def as_text(self) -> str:
        area = self.pooled.areas.sum()
        heading = (
            f"{self.model} on {len(self.slides)} slide(s) or image(s), {area:.2f} mm² labelled"
        )
        parts = [[heading, *self.caveats], self._class_lines(), self._confusion_lines()]
        if self.patterns:
            parts.append(_pattern_lines(self.patterns.as_json()))
        if len(self.slides) > 1:
            parts.append(self._slide_lines())
        return "\n\n".join("\n".join(lines) for lines in parts)

    def plot(self, path: Path, force: bool = False) -> None:
        """Write the confusion matrix and the ROC curves, in the format that the suffix names."""
        curves = {"ROC by pixel": self.curves}
        if self.patterns and self.patterns.curves:
            curves["ROC by slide: is the pattern present?"] = self.patterns.curves
        write_plot(path, "\n".join([self.model, *self.caveats]), self.pooled, curves, force)

    def _class_lines(self) -> list[str]:
        lines = [f"Accuracy {self.accuracy:.3f}", _row("", "F1", "AUC")]
        for label, score in self.f1.items():
            auc = self.curves[label].auc if label in self.curves else None
            lines.append(_row(label.text, score, auc))
        if set(self.pooled.classes) & set(NAMED_TUMOUR):
            merged = self.pooled.tumour_as_one()
            f1 = ", ".join(f"{label.text} F1 {score:.3f}" for label, score in merged.f1.items())
            lines.append(f"Tumour against non-tumour: accuracy {merged.accuracy:.3f}, {f1}")
        return lines

    def _confusion_lines(self) -> list[str]:
        names = [label.text for label in self.pooled.classes]
        rows = [_row(name, *areas) for name, areas in zip(names, self.pooled.matrix, strict=True)]
        return ["Confusion in mm² (rows: labels, columns: map)", _row("", *names), *rows]

    def _slide_lines(self) -> list[str]:
        worst = sorted(self.slides, key=lambda slide: slide[1].accuracy)[:_SLIDES_SHOWN]
        lines = [f"{confusion.accuracy:.3f}  {name}" for name, confusion in worst]
        left_out = len(self.slides) - len(worst)
        return ["Accuracy by slide, lowest first", *lines, *[f"and {left_out} more"][:left_out]]


def evaluate(model: Model, fields: Sequence[Field], progress: Progress = silent) -> Evaluation:
    """Compare the model's map, without corrections, with every labelled pixel of `fields`."""
    histogram = Agreement.empty().histogram
    names: dict[str, str] = {}
    areas: dict[str, Areas] = {}
    for done, field in enumerate(tracked(fields, "Evaluating", progress)):

        def within(*_: object, done: int = done) -> None:
            progress("Evaluating", done, len(fields))  # So that a long slide can be cancelled.

        with field.open() as labelled:
            found = agreement(model, labelled, progress if len(fields) == 1 else within)
        if found.confusion.any():
            histogram += found.histogram
            names.setdefault(field.slide, field.name)
            areas[field.slide] = areas.get(field.slide, 0) + found.confusion
    if not areas:
        raise UserError(f"{fields[0].name if fields else 'the data'}: nothing is labelled")

    in_labels = any(matrix[NAMED_TUMOUR].any() for matrix in areas.values())
    in_model = bool(set(model.info.classes) & set(NAMED_TUMOUR))
    just_tumour = any(matrix[Label.TUMOUR].any() for matrix in areas.values())
    merged = just_tumour and not in_labels if in_model else in_labels
    reconcile = Confusion.tumour_as_one if merged else Confusion.unclear_forgiven
    trained_on = model.trained_on
    seen = {field.slide for field in fields if field.names & trained_on}
    return Evaluation(
        model=model.info.title,
        slides=[(names[slide], reconcile(Confusion(matrix))) for slide, matrix in areas.items()],
        histogram=histogram,
        seen_in_training=[name for slide, name in names.items() if slide in seen],
        synthetic=any(field.synthetic for field in fields),
        patterns_merged=merged,
    )


def _pattern_lines(scores: dict[str, Any]) -> list[str]:
    auc = ", ".join(f"{name} {value:.3f}" for name, value in scores["auc"].items())
    return [
        f"Ranked patterns of {scores['slides']} slide(s), macro averages",
        _row("", "sensitivity", "specificity", "precision", "NDCG"),
        *(_row(f"top {name}", *rates.values()) for name, rates in scores["top"].items()),
        f"AUC by slide: {auc or 'not defined'}",
        f"Cohen's kappa on the predominant pattern: {_number(scores['kappa_predominant'])}",
    ]


def _row(name: str, *values: str | float | None) -> str:
    return f"{name:<15}" + "".join(f"{_number(value):>15}" for value in values)


def _number(value: str | float | None) -> str:
    return "not defined" if value is None else value if isinstance(value, str) else f"{value:.3f}"
