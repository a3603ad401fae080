"""Training a new model, and scoring it beside the current one before anybody switches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_lacpattern.classes import Label
from napari_lacpattern.models.model import Model
from napari_lacpattern.progress import Progress, silent
from napari_lacpattern.training.evaluation import Evaluation, evaluate
from napari_lacpattern.training.fields import Field
from napari_lacpattern.training.options import Options
from napari_lacpattern.training.recipes import Training
from napari_lacpattern.training.split import VALIDATION_SHARE, classes_of, hold_out, survey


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


def train_and_compare(
    fields: Sequence[Field],
    out: Path,
    current: Model | None,
    options: Options | None = None,
    progress: Progress = silent,
) -> Comparison:
    options = options or Options()
    training = Training(out, options, progress)
    areas = survey(fields, progress)
    classes = classes_of(areas)
    share, known = options.validation or VALIDATION_SHARE, current.trained_on if current else ()
    split = hold_out(areas, share, options.seed, insist=True, avoid=known)
    # The current model comes first: once `out` is written, nothing is left to be cancelled.
    before = evaluate(current, split.held_out or split.training, progress) if current else None
    after = training.run(split)
    unlearned = tuple(label for label in classes if label not in split.classes)
    return Comparison(after, before, bool(split.held_out), unlearned)
