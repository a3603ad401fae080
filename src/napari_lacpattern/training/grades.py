"""Which cases' grades a new model would change."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.inference.analysis import Analysis
from napari_lacpattern.inference.cells import State
from napari_lacpattern.inference.prediction import Prediction
from napari_lacpattern.models.loader import Loader
from napari_lacpattern.models.model import Model
from napari_lacpattern.progress import Progress
from napari_lacpattern.report import rules
from napari_lacpattern.report.case import Case, members_at
from napari_lacpattern.report.decisions import from_percentages, why_ungraded
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.totals import Totals, count
from napari_lacpattern.review.workspace import Workspace


def changed_grades(
    workspace: Workspace, slides: Sequence[Path], loader: Loader, source: str, progress: Progress
) -> str:
    """In words, for the cases of these slides. It maps them in the cache, and changes nothing."""
    model, cases = loader.model(source), {}
    for member in members_at(workspace, slides):
        for case in Case.holding(workspace, [member]) or [Case.unsaved(workspace, [member])]:
            cases[case.id] = case
    lines = []
    for case in cases.values():
        if not (case.findings.percent or why_ungraded(case.findings)):
            try:
                before, after = _grades(case, model, loader, progress)
                lines += [f"{case.name}: {before} → {after}"] * (before != after)
            except UserError as error:
                lines.append(f"{case.name}: not compared ({error})")
    if not lines:
        return f"The grade would stay in each of the {len(cases)} case(s) with corrections."
    return f"The grade would change, though never a signed one, in {'; '.join(lines)}."


def _grades(case: Case, model: Model, loader: Loader, progress: Progress) -> tuple[str, str]:
    before, after = Counter[Label](), Counter[Label]()
    for member in filter(lambda member: member.included, case.members):
        with member.open(case.workspace) as review:
            review.mapper.loader = loader
            if problems := review.mapper.finish(progress):
                raise UserError(problems[0])
            before.update(review.totals.areas_mm2)
            after.update(_areas_with(review, model, progress))
    return _grade(case, before), _grade(case, after)


def _areas_with(review: Review, model: Model, progress: Progress) -> dict[Label, float]:
    prediction = Prediction(model.info, review.grid, review.tissue, review.cache)
    (analysis := Analysis(review.slide, model, prediction)).finish(progress)
    if analysis.errors:
        raise UserError(analysis.errors[0])
    cells = np.where(review.cells >= State.DRAWN, review.cells, prediction.cells * review.tissue)
    return Totals(count(cells), review.grid.cell_mm2).areas_mm2


def _grade(case: Case, areas: Mapping[Label, float]) -> str:
    if (measured := rules.shares(areas)) is None:
        return "no tumour"
    grade = from_percentages(rules.in_steps(measured), measured, case.findings).grade
    return f"grade {grade}" if grade else "to be decided"
