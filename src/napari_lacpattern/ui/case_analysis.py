"""Analysing a case's slides in the background, one open at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from napari_lacpattern.errors import UserError
from napari_lacpattern.inference.queue import Queue
from napari_lacpattern.models.model import Model
from napari_lacpattern.progress import Progress
from napari_lacpattern.report.case import Member
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace

_PROGRESS_EVERY_S = 0.2


def analyse_case(
    workspace: Workspace,
    members: Sequence[Member],
    current: Review | None,
    model: Model | None,
    queue: Queue,
    finished: Callable[[Member, Review], None],
    progress: Progress,
) -> list[str]:
    """Finish each slide with its own model or, if it has none, `model`. Returns what went wrong."""
    problems = []
    key = current.slide.fingerprint if current else None
    in_order = sorted((m for m in members if m.included), key=lambda member: member.key != key)
    for number, member in enumerate(in_order, 1):
        title = f"Analysing slide {number} of {len(in_order)}" if len(in_order) > 1 else "Analysing"
        progress(title, 0, 0)
        try:
            review = current if current and member.key == key else member.open(workspace)
            if review.mapper.info is None and model is not None:
                review.mapper.use(model)
            if review.mapper.prediction:
                review.mapper.prediction.retry()
            # Learning or undoing swaps the analysis under us; the new one must be finished too.
            while review.mapper.is_unfinished and (analysis := review.mapper.analysis()):
                analysis.model.warm_up()
                analysis.errors.clear()
                queue.analyse_whole(analysis)
                try:
                    while not queue.wait_for(analysis, _PROGRESS_EVERY_S):
                        progress(title, *analysis.prediction.progress)
                finally:
                    queue.analyse_whole(analysis, False)
                progress(title, *analysis.prediction.progress)
                problems += analysis.errors[:1]
            finished(member, review)
        except UserError as error:
            problems.append(str(error))
    workspace.cache.trim()
    return problems
