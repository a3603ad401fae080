"""Having the case learn from its corrections: on request, or after each one."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from napari_lacpattern.app import lessons
from napari_lacpattern.app.analyser import TEACHING, is_from_elsewhere
from napari_lacpattern.app.choice import TAUGHT
from napari_lacpattern.app.commands import editing, models
from napari_lacpattern.app.commands.files import write
from napari_lacpattern.app.jobs import Scope
from napari_lacpattern.app.owner import App
from napari_lacpattern.app.state import Form, Message, Similar, Taught
from napari_lacpattern.classes import PATTERNS, Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.inference.cells import State
from napari_lacpattern.models.card import CARD
from napari_lacpattern.models.fetching.built_in import BUILT_IN_ENCODER
from napari_lacpattern.models.fetching.hub import NotServedError
from napari_lacpattern.models.loader import NotOnDiskError
from napari_lacpattern.progress import Progress
from napari_lacpattern.report.report import Report
from napari_lacpattern.review import learning, similar
from napari_lacpattern.review.history import Edit
from napari_lacpattern.review.mapper import Lesson
from napari_lacpattern.review.review import Review

_LEARNING, _FOLLOWING = "learning", "following"
_BLOCKS_IN_VIEW = 24  # They are mapped before the old map goes, so that it does not flicker.
_MOST_TAUGHT = 5


def learn(app: App, encoder: str | None = None) -> None:
    """One fit to the corrections on all the slides maps all of them, as one step."""
    review = app.review
    app.encoder, app.follows_corrections = encoder or app.encoder, True
    if review.mapper.base_info is None and len(_classes_taught(app)) > 1:
        app.is_corrected = True
        app.say("With no model chosen, the map follows each stroke by itself.")
        return

    def start(reviews: list[Review]) -> None:
        fit = lessons.Fit(reviews, app.encoder)
        if app.fit and app.fit.basis == fit.basis:
            fit, app.fit = app.fit, None
        else:
            app.jobs.cancel_lane(_FOLLOWING)

        def work(progress: Progress) -> Lesson:
            lesson = fit.lesson(reviews, progress)
            for each in reviews[1:]:
                learning.prepare(each, lesson, progress)
            return lesson

        failed = partial(_failed, app, learn)
        app.jobs.start("Learning", work, apply, failed, lane=_LEARNING, holds=reviews)

    def apply(lesson: Lesson) -> None:
        app.jobs.cancel_lane(_FOLLOWING)
        before, edit = app.state.report, _put_in_force(app, review, lesson, automatic=False)

        def take_back() -> None:
            if edit:
                editing.echo(app, edit, in_force=False)

        answers = {"Keep": None, "Undo": take_back}
        app.set(message=Message("", answers, reword=partial(_shift, before)), similar=None)

    app.jobs.cancel_lane(TEACHING)
    _with_corrected(app, review, start, _LEARNING)


def follow_corrections(app: App) -> None:
    """With no base model the map follows each stroke. With one, what would follow is offered."""
    review = app.state.review
    if not (review and app.is_corrected and app.follows_corrections):
        return
    if review.mapper.base_info:
        app.is_corrected, app.fit = False, None
        app.jobs.cancel_lane(_FOLLOWING, TEACHING)
        if (label := app.last_painted) and not is_from_elsewhere(review):
            _with_corrected(app, review, partial(_find_similar, app, review, label), _FOLLOWING)
    elif not app.jobs.is_busy(TEACHING):  # Starting again would starve a quick painter.
        app.is_corrected = False
        if len(_classes_taught(app)) > 1:
            _with_corrected(app, review, partial(_teach, app, review), TEACHING)
        elif review.mapper.lesson:
            _put_in_force(app, review, None, automatic=True)


def _teach(app: App, review: Review, reviews: list[Review]) -> None:
    view, is_first = app.analyser.view, review.mapper.lesson is None

    def work(progress: Progress) -> Lesson:
        lesson = learning.fit_lesson(reviews, progress, app.encoder)
        if view and not is_first:
            trial = review.mapper.trial(lesson)
            for urgency, job in trial.most_urgent(view, _BLOCKS_IN_VIEW):
                if not urgency.hidden and review.labels(trial.cells_under(job)).any():
                    trial.run(job, draw=False)
        return lesson

    def apply(lesson: Lesson) -> None:
        _put_in_force(app, review, lesson, automatic=True)
        app.analyser.finish_case(lambda: None)

    failed = partial(_failed, app, learn)
    app.jobs.start("Learning" * is_first, work, apply, failed, lane=TEACHING, holds=reviews)


def _find_similar(app: App, review: Review, label: Label, reviews: list[Review]) -> None:
    fit = app.fit = lessons.Fit(reviews, app.encoder)

    def work(progress: Progress) -> Similar | None:
        lesson = fit.lesson(reviews, progress)
        patch, count = similar.changes(review, lesson, label)
        mm2 = int(patch.mask.sum()) * review.grid.cell_mm2
        return Similar(patch, label, count, mm2) if count else None

    def failed(error: Exception) -> None:
        """Nobody asked for this, so a correction that is too small to learn from is no news."""
        if isinstance(error, NotOnDiskError | NotServedError) or not isinstance(error, UserError):
            _failed(app, _follow_again, error)

    def offer(found: Similar | None) -> None:
        app.set(similar=found)

    app.jobs.start("", work, offer, failed, scope=Scope.SLIDE, lane=_FOLLOWING, holds=reviews)


def accept_similar(app: App) -> None:
    if (found := app.state.similar) is None:
        raise UserError("No similar areas are outlined; correct something first")
    review = app.review
    patch = found.patch.where(review.corrections(found.patch.box) == 0)
    action = f"Accept similar areas as {found.label.text}"
    editing.correct(app, partial(review.correct, action, patch, found.label, State.ACCEPTED))


def _follow_again(app: App, encoder: str | None = None) -> None:
    app.encoder, app.follows_corrections, app.is_corrected = encoder, True, True


def _failed(app: App, again: Callable[..., None], error: Exception) -> None:
    """After a question about the encoder, strokes do not ask it again."""
    if isinstance(error, NotOnDiskError | NotServedError):
        app.follows_corrections = False
    if not isinstance(error, NotServedError):
        return app.complain(error, partial(again, app))
    return app.say(
        "Learning needs a pretrained network, which could not be downloaded. Built-in "
        "filters need no download, but tell tissues apart less well.",
        {"Use built-in filters": partial(again, app, BUILT_IN_ENCODER), "Not now": None},
    )


def _alike(app: App, review: Review) -> list[str]:
    """The case's slides that have this one's base model."""

    def digest(key: str) -> str | None:
        return info.digest if (info := app.workspace.model_of(key)) else None

    own = digest(review.slide.fingerprint)
    return [key for key in app.case.keys if digest(key) == own]


def _with_corrected(
    app: App, review: Review, then: Callable[[list[Review]], Any], lane: str
) -> None:
    """Call `then` with this review, and those of the other included slides with corrections."""
    alike = _alike(app, review)
    others = [
        member
        for member in app.case.members
        if member.included
        and member.key in alike
        and app.reviews.open.get(member.key) is not review
        and (app.reviews.summary(member).measures.corrected_mm2 or not app.reviews.is_read(member))
    ]
    app.reviews.request(others, lambda found: then([review, *found]), lane=lane, holds=[review])


def _classes_taught(app: App) -> set[Label]:
    included = [each for each in app.state.summaries if each.measures.included]
    return {label for each in included for label in each.corrected} - {Label.EXCLUDED}


def _put_in_force(
    app: App, review: Review, lesson: Lesson | None, *, automatic: bool
) -> Edit | None:
    alike, edit = _alike(app, review), None
    for key, history in lessons.histories(app.case, app.reviews.open).items():
        if key in alike:
            edit = lesson.edit(app.workspace.author) if lesson else None
            if edit and not automatic:
                history.add(edit)
            else:
                history.renew(edit)
            app.reviews.outdate(key)
    app.analyser.try_again()
    if lesson:
        taught = Taught(app.case.name, str(review.slide.path))
        if taught not in app.state.taught[:1]:
            kept = [taught, *(each for each in app.state.taught if each.case != taught.case)]
            app.workspace.set_setting(TAUGHT, json.dumps(kept[:_MOST_TAUGHT]))
            app.set(taught=tuple(kept[:_MOST_TAUGHT]))
    return edit


def use_taught(app: App, taught: Taught) -> None:
    """Map this case with what another was taught, which the workspace then keeps as a model."""

    def work(progress: Progress) -> str:
        with Review.open(app.workspace, taught.slide) as review:
            review.mapper.loader, lesson = app.loader, review.mapper.lesson
            if lesson is None:
                raise UserError(f"{taught.case}: what it was taught has been undone")
            # A model's name goes into other cases' reports, so it must not hold this one's.
            folder = app.workspace.folder / "models" / lesson.id / "Taught on an earlier case"
            if not (folder / CARD).exists():
                learning.save_model(review, folder)
            return str(folder)

    app.jobs.start("Loading the model", work, partial(models.choose, app), lane="taught")


def ask_to_save_model(app: App) -> None:
    review = app.review

    def chosen(folder: Path, kind: str) -> None:
        write(app, folder, lambda progress, force: learning.save_model(review, folder))

    app.set(form=Form("Save the model", chosen, save_as="my model"))


def _shift(before: Report, after: Report) -> str:
    """In the legend's own numbers."""
    if not after.proposed_percent:
        return "Learned. No growth pattern is mapped so far."
    old, new = before.proposed_percent or dict.fromkeys(PATTERNS, 0), after.proposed_percent
    moves = [f"{p.text} {old[p]} → {new[p]}%" for p in PATTERNS if old[p] != new[p]]
    return f"Learned: {', '.join(moves) or 'the percentages stay as they were'}."
