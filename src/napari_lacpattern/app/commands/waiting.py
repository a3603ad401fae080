"""Analysing the cases that wait, one at a time, whenever the case on screen needs no work."""

from __future__ import annotations

import contextlib
from functools import cache, partial

from napari_lacpattern.app.analyser import CHOOSING, LOADING, WHOLE, is_from_elsewhere
from napari_lacpattern.app.choice import LAST_CHOSEN, model_for
from napari_lacpattern.app.jobs import Scope
from napari_lacpattern.app.owner import App
from napari_lacpattern.errors import UserError
from napari_lacpattern.handover import ELSEWHERE
from napari_lacpattern.models.loader import Loader
from napari_lacpattern.models.model import Model, ModelInfo
from napari_lacpattern.progress import Progress
from napari_lacpattern.report import signing
from napari_lacpattern.report.case import Case, Member
from napari_lacpattern.report.report import Report
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.study import worklist

WAITING, STUDY = "waiting", "study"


def follow(app: App) -> None:
    backlog = app.backlog
    if running := app.state.analysing:
        is_in_the_way = any(map(app.jobs.is_busy, (CHOOSING, LOADING, WHOLE, STUDY)))
        if is_in_the_way or running == app.case.id or running not in backlog.waiting:
            pause(app)
        elif not app.jobs.is_busy(WAITING):  # The user has cancelled it.
            backlog.is_stopped = True
            app.set(analysing=None)
    if not backlog.waiting or backlog.is_stopped or app.jobs.running:
        return
    if app.case.id in backlog.waiting and app.state.model and backlog.finished is not app.case:
        backlog.finished = app.case
        app.send(lambda app: app.analyser.finish_case(lambda: None))
        return
    last = app.workspace.setting(LAST_CHOSEN)
    untried = [x for x in backlog.waiting if x != app.case.id and (x, last) not in backlog.tried]

    def begin(found: tuple[list[str], Case | None, Model | None]) -> None:
        passed, case, model = found
        backlog.tried |= {(case_id, last) for case_id in passed}
        if case:
            backlog.warm = model or backlog.warm
            app.set(analysing=case.id)
            _analyse(app, case, model, last)

    def failed(error: Exception) -> None:
        backlog.is_stopped = True
        app.complain(error)

    if untried:
        search = partial(_first_with_a_model, app.workspace, app.loader, untried, last)
        app.jobs.start("", search, begin, failed, scope=Scope.WINDOW, lane=WAITING)


def pause(app: App) -> None:
    """What has been mapped is in the cache, so little is lost."""
    app.jobs.cancel_lane(WAITING)
    app.set(analysing=None)


def _first_with_a_model(
    workspace: Workspace, loader: Loader, ids: list[str], last: str | None, progress: Progress
) -> tuple[list[str], Case | None, Model | None]:
    """The cases that were passed over, the next, and the model for its slides that have none."""

    @cache
    def load(*candidates: ModelInfo | str | None) -> Model | None:
        with contextlib.suppress(UserError):  # Such as that it would have to be downloaded.
            return model_for(loader, *candidates, progress=progress)
        return None

    for number, case_id in enumerate(ids):
        progress("", 0, 0)
        case = Case(workspace, case_id=case_id)
        own = [info for info in map(workspace.model_of, case.keys) if info]
        usable = [info for info in own if info.source != ELSEWHERE]
        if not (signing.versions(case) or any(map(workspace.is_model_hidden, case.keys))):
            model = load(*usable[:1], last)
            if model or (own and not usable):
                return ids[:number], case, model
    return ids, None, None


def _analyse(app: App, case: Case, model: Model | None, last: str | None) -> None:
    workspace, title = app.workspace, f"Analysing {case.name}"

    def end() -> None:
        app.backlog.tried.add((case.id, last))
        app.set(analysing=None)

    def failed(error: Exception) -> None:
        """A problem of the case's own is said when it is opened."""
        end()
        if not isinstance(error, UserError):
            app.complain(error)

    start = partial(app.jobs.start, otherwise=failed, scope=Scope.WINDOW, lane=WAITING)

    def note(report: Report) -> None:
        end()
        app.backlog.is_stale = True
        with contextlib.suppress(UserError):
            worklist.note(case, report)

    def go_on(left: list[Member]) -> None:
        def read(progress: Progress) -> Review | None:
            with contextlib.suppress(UserError):  # The case's report will say why.
                return left[0].open(workspace)
            return None

        def run(review: Review | None) -> None:
            if review and _prepare(app, review, model):
                work = partial(app.analyser.map_whole, review, title)
                start(title, work, lambda _: go_on(left[1:]))
            else:
                go_on(left[1:])

        if left:
            start(title, read, run)
        else:
            start(title, lambda _: case.report(), note)

    go_on([member for member in case.members if member.included])


def _prepare(app: App, review: Review, model: Model | None) -> bool:
    """Whether there is work for it. A slide with a map, or corrections, gets no model here."""
    mapper = review.mapper
    mapper.loader = app.loader
    if review.slide.fingerprint in app.case.keys or not review.is_up_to_date:
        return False
    if model and not (mapper.info or review.history.edits or review.damage):
        with contextlib.suppress(UserError):  # It does not suit this slide.
            if review.slide.is_synthetic or not model.info.synthetic:
                mapper.use(model)
    return mapper.is_unfinished and not is_from_elsewhere(review)
