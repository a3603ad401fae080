"""The functions at the top of the package."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from napari_lacpattern.app import cohort, lessons
from napari_lacpattern.models.model import Model, load_model, source_of
from napari_lacpattern.models.network import VoteCount
from napari_lacpattern.progress import Progress, silent
from napari_lacpattern.report.case import Case
from napari_lacpattern.report.measures import SlideMeasures
from napari_lacpattern.review import learning
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace

log = logging.getLogger(__name__)


def predict(
    case: Case,
    model: Model | str | Path | None = None,
    *,
    votes: VoteCount | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    coarse: bool = False,
    progress: Progress = silent,
) -> list[SlideMeasures]:
    """Map all of a case's included slides, as `lacpattern predict` does.

    With no `model`, each slide keeps its own, or gets the default one. A slide that fails does not
    stop the others: its `problem` is logged, and holds back the case's grade.
    """
    lessons.pass_on(case, {})
    paths = [member.path for member in case.members if member.included]
    options: dict[str, Any] = {"votes": votes, "device": device, "scheduler": scheduler}
    slides = [
        *cohort.predict(case.workspace, paths, model, coarse=coarse, progress=progress, **options)
    ]
    for slide in slides:
        if slide.problem:
            log.warning("%s: %s", slide.name, slide.problem)
    return slides


def learn(
    subject: Case | Review, *, encoder: str | None = None, progress: Progress = silent
) -> None:
    """Learn from the corrections of a case, or of one slide, and map it again.

    One fit maps all of a case's slides. Maps that were finished are finished again.
    """
    if isinstance(subject, Review):
        learning.learn(subject, progress, encoder)
        return
    with contextlib.ExitStack() as stack:
        members = [member for member in subject.members if member.included]
        reviews = [stack.enter_context(member.open(subject.workspace)) for member in members]
        learning.learn(reviews, progress, encoder)


def train(
    data: Iterable[str | Path] | str | Path,
    out: str | Path,
    *,
    workspace: Workspace | None = None,
    start: Model | str | Path | None = None,
    mpp: float | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Model:
    """Train on data sets or corrected slides, as `lacpattern train` does, and return the model.

    `start` is its `--from`, and `options` are its others, such as `recipe="finetune"`.
    """
    from napari_lacpattern.training import recipes
    from napari_lacpattern.training.fields import find_fields

    if workspace is None:
        with Workspace() as own:
            return train(
                data, out, workspace=own, start=start, mpp=mpp, progress=progress, **options
            )
    source = source_of(start)
    chosen = recipes.Options(start=source, **options)
    paths = map(Path, [data] if isinstance(data, str | Path) else data)
    fields = find_fields(workspace, list(paths), None if mpp is None else str(mpp))
    recipes.train(fields, Path(out), chosen, progress)
    return load_model(Path(out).absolute(), device=chosen.device)
