"""Mapping many slides, on this machine or on a dask cluster that shares its folders."""

from __future__ import annotations

import contextlib
import functools
import logging
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_lacpattern.app.choice import model_for
from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.geometry import Grid
from napari_lacpattern.inference.analysis import Analysis
from napari_lacpattern.inference.cache import SlideCache
from napari_lacpattern.inference.prediction import Prediction
from napari_lacpattern.models.fetching.hub import DEFAULT_MODEL
from napari_lacpattern.models.loader import Loader
from napari_lacpattern.models.model import Model, ModelInfo
from napari_lacpattern.models.network import VoteCount
from napari_lacpattern.models.running.devices import choose_device
from napari_lacpattern.progress import Progress, silent, tracked
from napari_lacpattern.report.case import Member
from napari_lacpattern.report.measures import SlideMeasures, measure
from napari_lacpattern.review.history import History
from napari_lacpattern.review.review import Review, cached_tissue
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.slide.slide import Slide

log = logging.getLogger(__name__)


@dataclass
class _Choice:
    loader: Loader
    named: Model | None
    votes: VoteCount | None
    coarse: bool
    keep: Container[Path]
    progress: Progress
    _last: Model | None = None
    """Kept from one slide to the next, or its network would be loaded for each."""

    def __call__(self, path: Path, own: ModelInfo | None) -> Model | None:
        named, votes = (None, None) if own and path in self.keep else (self.named, self.votes)
        for held in (self.named, self._last):
            if own and not named and held and held.info == own and votes in (None, own.votes):
                return held
        candidates = named, own, DEFAULT_MODEL
        self._last = model_for(self.loader, *candidates, votes=votes, progress=self.progress)
        return self._last


def predict(
    workspace: Workspace,
    paths: Sequence[Path],
    model: Model | str | Path | None = None,
    *,
    votes: VoteCount | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    coarse: bool = False,
    keep: Container[Path] = (),
    may_download: set[str] | None = None,
    progress: Progress = silent,
) -> Iterator[SlideMeasures]:
    """Finish each slide's map, and yield its measures. A bad slide has a `problem`.

    With no `model`, a slide keeps its own, or gets the default one. So do those in `keep`.
    """
    # With a cluster the GPUs are the workers', and here the model is only identified.
    loader = Loader("cpu" if scheduler else choose_device(device), may_download)
    named = str(model) if isinstance(model, Path) else model
    chosen = model_for(loader, named, votes=votes, progress=progress)  # One error, not one a slide.
    choose = _Choice(loader, chosen, votes, coarse, keep, progress)
    failed = _on_cluster(workspace, paths, choose, scheduler, device, progress) if scheduler else {}
    for path in paths:

        def for_this(task: str, done: int, total: int, path: Path = path) -> None:
            progress(f"{task} {path.name}", done, total)

        try:
            if path in failed:
                raise failed[path]
            with Review.open(workspace, path) as review:
                measures = _finish(review, choose, for_this)
            yield measures
        except UserError as error:
            yield Member(str(path.absolute()), path.absolute()).failure(error)
        workspace.cache.trim()


def _finish(review: Review, choose: _Choice, progress: Progress) -> SlideMeasures:
    mapper, path = review.mapper, review.slide.path
    if review.workspace.is_model_hidden(review.slide.fingerprint):
        raise UserError(f"{path}: this read is blind to the model until it is signed")
    mapper.loader, before, lesson = choose.loader, mapper.base_info or mapper.info, mapper.lesson
    try:
        model = choose(path, before)
    except UserError as error:
        if before is None or mapper.is_unfinished:
            raise
        log.warning("%s keeps its map. %s", path, error)
    else:
        mapper.use(model, coarse=choose.coarse)
    if before and lesson and not mapper.lesson:
        log.warning("%s: what was learned with %s returns only with that model", path, before.name)
    problems = [text.removeprefix(f"{path}: ") for text in mapper.finish(progress) + review.damage]
    measures = measure(review)
    return measures.model_copy(update={"problem": problems[0]}) if problems else measures


def _on_cluster(
    workspace: Workspace,
    paths: Sequence[Path],
    choose: _Choice,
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
            # What is wrong with a slide or its model is said when its turn comes here.
            with contextlib.suppress(UserError), workspace.open_slide(path) as slide:
                model = choose(path, _last_model(workspace, slide))
                if model and (choose.coarse or slide.require_mpp() <= model.coarsest_mpp):
                    where = slide.path, slide.mpp, workspace.tissue_version(slide)
                    job = *where, workspace.cache_of(slide), model.info, device
                    futures[path] = client.submit(fill_cache, *job, pure=False)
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


def fill_cache(
    path: Path, mpp: float, mask_version: int, cache: SlideCache, info: ModelInfo, device: str
) -> None:
    model = _worker_model(info, device)
    with Slide(path, mpp) as slide:
        grid = Grid.for_map(slide.extent)
        prediction = Prediction(info, grid, cached_tissue(slide, grid, cache, mask_version), cache)
        Analysis(slide, model, prediction).finish()


@functools.lru_cache(1)
def _worker_model(info: ModelInfo, device: str) -> Model:
    (model := Loader(device).again(info)).warm_up()
    return model
