"""Mapping many slides, on this machine or on a dask cluster that shares its folders."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.geometry import Grid
from napari_lacpattern.inference.analysis import Analysis
from napari_lacpattern.inference.cache import SlideCache
from napari_lacpattern.inference.prediction import Prediction
from napari_lacpattern.models.model import Model, ModelInfo, load_model
from napari_lacpattern.progress import Progress, silent, tracked
from napari_lacpattern.report.case import Member
from napari_lacpattern.report.measures import SlideMeasures, measure
from napari_lacpattern.review.history import History
from napari_lacpattern.review.review import Review, cached_tissue
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.slide.slide import Slide

ModelChoice = Callable[[ModelInfo | None], Model | None]
"""From the base model that a slide last had, to the one that it is to have."""


def predict(
    workspace: Workspace,
    paths: Sequence[Path],
    choose: ModelChoice,
    *,
    scheduler: str | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Iterator[SlideMeasures]:
    """Finish each slide's map, and yield its measures. A bad slide has a `problem`."""
    failed = _on_cluster(workspace, paths, choose, scheduler, device, progress) if scheduler else {}
    for path in paths:

        def named(task: str, done: int, total: int, path: Path = path) -> None:
            progress(f"{task} {path.name}", done, total)

        try:
            if path in failed:
                raise failed[path]
            yield _finish(workspace, path, choose, device, named)
        except UserError as error:
            yield Member(str(path.absolute()), path.absolute()).failure(error)
        workspace.cache.trim()


def _finish(
    workspace: Workspace,
    path: Path,
    choose: ModelChoice,
    device: str,
    progress: Progress,
) -> SlideMeasures:
    with Review.open(workspace, path) as review:
        review.mapper.loader.device = device
        review.mapper.use(choose(review.mapper.base_info or review.mapper.info))
        problems = [
            e.removeprefix(f"{review.slide.path}: ") for e in review.mapper.finish(progress)
        ]
        measures = measure(review)
        return measures.model_copy(update={"problem": problems[0]}) if problems else measures


def _on_cluster(
    workspace: Workspace,
    paths: Sequence[Path],
    choose: ModelChoice,
    scheduler: str,
    device: str,
    progress: Progress,
) -> dict[Path, UserError]:
    """Have the workers fill the cache. They get no workspace, so they cannot touch its database."""
    try:
        from distributed import Client
    except ImportError as error:
        raise UserError(
            "--scheduler needs dask.distributed: install the `cluster` extra"
        ) from error
    try:
        client = Client(scheduler, timeout=15)
    except (OSError, ValueError) as error:
        raise UserError(f"{scheduler}: no scheduler answers there: {one_line(error)}") from error
    failed: dict[Path, UserError] = {}
    with client:
        futures = {}
        for path in paths:
            try:
                with workspace.open_slide(path) as slide:
                    if model := choose(_last_model(workspace, slide)):
                        job = slide.path, slide.mpp, workspace.cache_of(slide), model.info, device
                        futures[path] = client.submit(fill_cache, *job, pure=False)
            except UserError as error:
                failed[path] = error
        for path in tracked(futures, "Analysing on the cluster", progress):
            try:
                futures[path].result()
            except Exception as error:  # Also a slide that kills every worker that takes it.
                failed[path] = UserError(one_line(error))
    return failed


def _last_model(workspace: Workspace, slide: Slide) -> ModelInfo | None:
    """A slide that was only taught by examples has no base, but is not without a model."""
    if base := workspace.model_of(slide):
        return base
    edits = History(workspace.database, slide.fingerprint).edits
    return Review(workspace, slide).mapper.info if any(e.target == "model" for e in edits) else None


def fill_cache(path: Path, mpp: float, cache: SlideCache, info: ModelInfo, device: str) -> None:
    model = _worker_model(info, device)
    with Slide(path, mpp) as slide:
        grid = Grid.for_map(slide.extent)
        prediction = Prediction(info, grid, cached_tissue(slide, grid, cache), cache)
        Analysis(slide, model, prediction).finish()


@functools.lru_cache(1)
def _worker_model(info: ModelInfo, device: str) -> Model:
    model = load_model(info.source, votes=info.votes, device=device)
    if model.info.digest != info.digest:
        raise UserError(f"{info.source}: on a worker this is another model")
    model.warm_up()
    return model
