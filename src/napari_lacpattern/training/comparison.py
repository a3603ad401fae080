"""Training a new model, and scoring it beside the current one before anybody switches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from napari_lacpattern.classes import Label
from napari_lacpattern.models.model import Model
from napari_lacpattern.progress import Progress, silent
from napari_lacpattern.training.evaluation import Evaluation, evaluate
from napari_lacpattern.training.fields import Field
from napari_lacpattern.training.options import Options
from napari_lacpattern.training.recipes import Training
from napari_lacpattern.training.split import (
    VALIDATION_SHARE,
    Split,
    Survey,
    classes_of,
    hold_out,
    survey,
)


@dataclass(frozen=True)
class Comparison:
    new: Evaluation
    current: Evaluation | None
    held_out: bool
    """Whether the scores are of cases or slides that the new model did not learn from."""
    unlearned: tuple[Label, ...] = ()
    """Classes that only the held-out slides have."""

    def as_text(self) -> str:
        scored = {"New": self.new} | ({"Current": self.current} if self.current else {})
        lines = [self._basis(), ""]
        for role, evaluation in scored.items():
            f1 = ", ".join(f"{label.text} {score:.2f}" for label, score in evaluation.f1.items())
            lines += [f"{role} model, {evaluation.model}: accuracy {evaluation.accuracy:.2f}"]
            lines += [f"F1: {f1}", *evaluation.caveats, ""]
        if self.unlearned:
            names = ", ".join(label.text for label in self.unlearned)
            lines.append(f"The new model does not know {names}: only the held-out slides have it.")
        if self.current:
            lines.append(
                "Only corrected and accepted areas are scored. Corrections lie where the current "
                "model was wrong, and accepted areas where it was right, so look at the maps too."
            )
        return "\n".join(lines).strip()

    def _basis(self) -> str:
        if self.held_out:
            return f"Scored on {len(self.new.slides)} slide(s) held out from the new model."
        return (
            "Nothing could be held out, so the new model was scored on the labels that it learned "
            "from. That does not show how it will do on other slides: review a second case, with "
            "at least two classes, for a fair comparison."
        )


class Plan(NamedTuple):
    """What a training will learn from and be scored on, to be shown before it starts."""

    areas: Survey
    split: Split
    current: Model | None

    @classmethod
    def of(
        cls,
        fields: Sequence[Field],
        current: Model | None,
        options: Options | None = None,
        progress: Progress = silent,
    ) -> Plan:
        options, areas = options or Options(), survey(fields, progress)
        known = current.info.classes if current else ()
        classes_of(areas, known)
        share, seen = options.validation or VALIDATION_SHARE, current.trained_on if current else ()
        split = hold_out(areas, share, options.seed, insist=True, known=known, avoid=seen)
        return cls(areas, split, current)

    def as_text(self) -> str:
        training, held_out = (", ".join(field.name for field in part) for part in self.split[:2])
        tested = held_out or "the same, as none can be held out"
        return f"To train on: {training}.\nTo test on: {tested}."

    def run(self, out: Path, options: Options, progress: Progress = silent) -> Comparison:
        split, current = self.split, self.current
        training = Training(out, options, progress)
        training.require_enough({field: self.areas[field] for field in split.training})
        # The current model comes first: once `out` is written, nothing is left to be cancelled.
        before = evaluate(current, split.held_out or split.training, progress) if current else None
        after = training.run(split, self.areas)
        labelled = {label for by_class in self.areas.values() for label in by_class}
        unlearned = tuple(sorted(labelled - split.classes - set(training.known)))
        return Comparison(after, before, bool(split.held_out), unlearned)
