"""Opening slides and cases, changing a case, and keeping in step with other windows."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from napari_lacpattern.app import lessons
from napari_lacpattern.app.choice import TAUGHT
from napari_lacpattern.app.commands import models
from napari_lacpattern.app.jobs import Job, Scope
from napari_lacpattern.app.listing import Reading
from napari_lacpattern.app.owner import App
from napari_lacpattern.app.state import Answers, Form, Question, Taught
from napari_lacpattern.errors import UserError
from napari_lacpattern.progress import Progress
from napari_lacpattern.report import signing
from napari_lacpattern.report.case import Case, Member, members_at
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.seen import Seen, Standpoint
from napari_lacpattern.slide.pixel_size import PixelSizeError
from napari_lacpattern.slide.slide import Slide
from napari_lacpattern.tcga import fetch_tcga_slide

_OPENING = "opening"


def open_slides(app: App, paths: Sequence[Path], model: str | None = None) -> None:
    """Open the case that the slides belong to, or else a new one, which looking does not save."""
    app.require_saved()
    if model is not None:
        app.wanted_model = model
    if not paths:
        return

    def find(progress: Progress) -> tuple[list[Member], list[Case]]:
        members = members_at(app.workspace, paths, progress)
        return members, Case.holding(app.workspace, members)

    def enter(found: tuple[list[Member], list[Case]]) -> None:
        members, cases = found
        new = Case.unsaved(app.workspace, members)
        case = cases[0] if cases else new
        keys = [member.key for member in members]
        first = next(member for key in keys for member in case.members if member.key == key)
        wanted = app.wanted_model
        open_case(app, case, first)
        if extra := [member for member in members if member.key not in case.keys]:
            _ask_where(app, extra, new, cases)
        else:
            app.wanted_model = wanted

    app.jobs.start("Opening", find, enter, scope=Scope.WINDOW, lane=_OPENING)


def open_tcga_sample(app: App) -> None:
    opened = partial(open_slides, app)
    app.jobs.start("Downloading", lambda p: [fetch_tcga_slide(p)], opened, scope=Scope.WINDOW)


def _ask_where(app: App, extra: list[Member], new: Case, cases: list[Case]) -> None:
    case, is_signed = app.case, bool(app.state.signed)
    names = ", ".join(member.path.name for member in extra[:5]) + "…" * (len(extra) > 5)
    answers: dict[str, Callable[[], Any] | None] = {}
    if len(cases) == 1:
        words = f"This is the {'signed ' * is_signed}case {case.name}. It does not hold {names}."
        answers["Add, as an amendment" if is_signed else "Add to it"] = partial(_add, app, extra)
    else:
        words = f"These slides belong to {len(cases)} cases. This is {case.name}."
        answers["Another of them…"] = partial(_offer_cases, app, cases[1:])
    app.say(words, answers | {"New case": partial(_start_new, app, new), "Not now": None})


def _start_new(app: App, case: Case) -> None:
    case.save()
    open_case(app, case)


def open_case(app: App, case: Case, member: Member | None = None) -> None:
    app.require_saved()
    stopped = [job.title for job in app.jobs.running if job.scope is Scope.CASE and not job.lane]
    close_slide(app)
    app.jobs.leave(Scope.CASE)
    if (own := app.state.reading.own_reader) is not None and case.id != app.case.id:
        app.workspace.reader, app.backlog.is_stale = own, True  # A consensus is of one case.
        app.set(reading=Reading(own))
    app.jobs.cancel_lane(_OPENING)
    app.reviews.forget()
    app.analyser.start_case()
    app.case, app.wanted_model, app.is_corrected = case, None, False
    taught = json.loads(app.workspace.setting(TAUGHT) or "[]")
    app.set(shows_worklist=False, gallery=None, taught=tuple(Taught(*each) for each in taught))
    case.reload()
    app.set(signed=tuple(signing.signed_reports(case)))
    if case.members:
        show(app, member or case.members[0])
    if stopped := [title for title in stopped if title]:
        app.say(f"Stopped, as its case was closed: {stopped[0]}.", {"OK": None})
    _point_out(app)


def _offer_cases(app: App, cases: Sequence[Case]) -> None:
    choices = {
        f"{n}. {c.name}: {len(c.members)} slides{', signed' * bool(signing.versions(c))}": c
        for n, c in enumerate(cases, 1)
    }
    question = Question("Case", choices=choices)
    app.set(form=Form("Open a case", partial(open_case, app), "", [question], "Open"))


def show(app: App, member: Member, then: Callable[[], Any] = lambda: None) -> None:
    """The picture comes first; tissue, map and corrections follow when they are read."""
    app.require_saved()
    close_slide(app)
    app.set(member=member)
    start = partial(app.jobs.start, scope=Scope.SLIDE)

    def read(progress: Progress) -> tuple[Slide, Standpoint | None]:
        slide = member.open_slide(app.workspace)
        with contextlib.suppress(PixelSizeError):  # It is asked for once the picture shows.
            return slide, Seen(app.workspace, slide).standpoint
        return slide, None

    def on_slide(found: tuple[Slide, Standpoint | None]) -> None:
        slide, left_at = found
        app.set(slide=slide, standpoint=left_at)
        if review := app.reviews.open.get(member.key):
            on_review(review)
        else:
            start("Finding the tissue", lambda _: review_of(slide), on_review, failed)

    def review_of(slide: Slide) -> Review:
        app.has_picture.wait()
        review = Review(app.workspace, slide)
        app.may_show_maps.wait()
        return review

    def on_review(found: Review) -> None:
        if (review := app.reviews.adopt(member, found)) is None:
            return show(app, member, then)
        app.set(review=review)
        if (wanted := app.wanted_model) is not None:
            app.wanted_model = None
            models.choose(app, wanted)
        then()
        return None

    def failed(error: Exception) -> None:
        app.reviews.note_failure(
            member, error if isinstance(error, UserError) else UserError(error)
        )
        if isinstance(error, PixelSizeError):
            app.set(needs_pixel_size=error.cause)
        else:
            app.complain(error)

    start("Opening", read, on_slide, failed)


def close_slide(app: App) -> None:
    """The file is left for the last thread that reads it to close."""
    app.jobs.leave(Scope.SLIDE)
    app.save_looking()
    app.visited, app.analyser.view = [], None
    cleared = "member slide review needs_pixel_size selection similar isolated uncertainty message"
    app.set(**dict.fromkeys([*cleared.split(), "differing", "standpoint"]))
    app.set(pointer="", shows_map=True)


def step(app: App, by: int) -> None:
    keys, member = app.case.keys, app.state.member
    if len(keys) > 1:
        here = keys.index(member.key) if member and member.key in keys else -by
        show(app, app.case.members[(here + by) % len(keys)])


def set_pixel_size(app: App, mpp: str) -> None:
    if member := app.state.member:
        app.require_saved()
        app.workspace.open_slide(member.path, mpp).close()
        _reopen(app, member)


def _reopen(app: App, member: Member) -> None:
    """What is under way with the old review would be applied to the wrong grid or model."""
    review = app.reviews.open.pop(member.key, None)
    app.set(gallery=None)
    app.jobs.cancel(*(job for job in app.jobs.running if review in job.holds))
    app.reviews.outdate(member.key)
    if app.state.member and app.state.member.key == member.key:
        show(app, member)


def add(app: App, paths: Sequence[Path]) -> None:
    app.jobs.start("Adding slides", partial(members_at, app.workspace, paths), partial(_add, app))


def _add(app: App, members: list[Member]) -> None:
    case = app.case
    case.name = case.name or Case.unsaved(app.workspace, members).name
    case.add_members(members)
    lessons.pass_on(case, app.reviews.open)
    app.reviews.outdate(*(member.key for member in members))
    app.analyser.try_again()
    _follow_members(app)
    _point_out(app)


def remove(app: App) -> None:
    if app.state.member:
        app.case.remove(app.state.member.key)
        _follow_members(app)


def relink(app: App, path: Path) -> None:
    if member := app.state.member:
        is_same = app.case.relink(member.key, path)
        app.reviews.outdate()
        close_slide(app)
        show(app, next(each for each in app.case.members if each.path == path.absolute()))
        if not is_same:
            app.say(f"{path.name} is another scan, so the old one's corrections are not on it.")


def include(app: App, member: Member, included: bool) -> None:
    app.case.include(member.key, included)


def rename(app: App, name: str) -> None:
    if name != app.case.name:
        app.case.rename(name)


def state(app: App, /, **findings: Any) -> None:
    if app.case.findings.updated(**findings) != app.case.findings:
        app.case.state(**findings)


def repair(app: App) -> None:
    app.case.repair()
    for member in app.case.members:
        _reopen(app, member)


def answer(app: App, answers: Answers | None, title: str) -> None:
    if answers and app.state.message and app.state.message.answers is answers:
        app.set(message=None)
        if action := answers[title]:
            action()


def submit(app: App, form: Form, answers: Sequence[Any]) -> None:
    if form is app.state.form:
        app.set(form=None)
        form.then(*answers)


def cancel(app: App, job: Job) -> None:
    app.jobs.cancel(job)
    app.analyser.stop(job.lane, app.state.review)


def keep_in_step(app: App) -> None:
    """Retry what could not be saved, and take in what other windows and commands have saved."""
    database = app.workspace.database
    if database.has_unsaved:
        database.flush()
        app.say("Everything is saved again.")
    if database.has_changed_outside():
        app.checked, app.backlog.blind_for, app.backlog.is_stale = None, None, True
        app.case.reload()
        app.reviews.outdate()
        app.set(signed=tuple(signing.signed_reports(app.case)))
        for member in app.case.members:
            if review := app.reviews.open.get(member.key):
                review.history.sync()
                if not review.is_up_to_date:
                    _reopen(app, member)
        if app.state.member:
            _follow_members(app)


def _follow_members(app: App) -> None:
    if (gallery := app.state.gallery) and {e.member.key for e in gallery.exhibits} - {
        *app.case.keys
    }:
        app.set(gallery=None)
    if app.state.member and app.state.member.key not in app.case.keys:
        close_slide(app)
    if app.state.member is None and app.case.members:
        show(app, app.case.members[0])


def _point_out(app: App) -> None:
    if scenes := app.case.scenes_left_out():
        words = f"{scenes[0].name} is a further scanned region, which this case does not hold."
        app.say(words, {"Add it": partial(add, app, scenes), "Not now": None})
    for member, names in app.case.in_other_cases().items():
        words = f"{member.path.name} is also in the case {', '.join(names)}."
        others = [c for c in Case.holding(app.workspace, [member]) if c.id != app.case.id]
        app.say(words, {"Open the other…": partial(_offer_cases, app, others), "OK": None})
        return
