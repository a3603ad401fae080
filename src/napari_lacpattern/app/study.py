"""From a sheet's cases to their rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from napari_lacpattern.app import cohort
from napari_lacpattern.models.model import Model
from napari_lacpattern.progress import Progress, silent
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.study.enrolling import enrol, is_begun
from napari_lacpattern.study.sheet import Listed
from napari_lacpattern.study.table import row_of


def run_study(
    workspace: Workspace,
    listed: Sequence[Listed],
    model: Model | str | Path | None = None,
    *,
    progress: Progress = silent,
    **options: Any,
) -> Iterator[dict[str, object]]:
    """Make the cases, map them and yield their rows. `options` are those of `cohort.predict`.

    A case on which the reader has begun keeps its model.
    """
    cases = enrol(workspace, listed, progress)
    slides = [[member.path for member in case.members if member.included] for case in cases]
    begun = {p for case, paths in zip(cases, slides, strict=True) if is_begun(case) for p in paths}
    every = [path for paths in slides for path in paths]
    mapped = cohort.predict(workspace, every, model, keep=begun, progress=progress, **options)
    for case, paths in zip(cases, slides, strict=True):
        # Each row is made at once, since a long study's first maps may leave the cache.
        measures = [next(mapped) for _ in paths]
        yield row_of(case, [f"{each.name}: {each.problem}" for each in measures if each.problem])
