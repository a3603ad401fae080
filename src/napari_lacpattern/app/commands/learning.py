"""Having the model learn from the corrections."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from napari_lacpattern.app.commands.files import write
from napari_lacpattern.app.owner import App
from napari_lacpattern.app.state import Form, Message
from napari_lacpattern.classes import PATTERNS
from napari_lacpattern.errors import UserError
from napari_lacpattern.models.fetching.built_in import BUILT_IN_ENCODER
from napari_lacpattern.models.fetching.hub import NotServedError
from napari_lacpattern.progress import Progress
from napari_lacpattern.report.report import Report
from napari_lacpattern.review import learning
from napari_lacpattern.review.mapper import Lesson


def learn(app: App, encoder: str | None = None) -> None:
    review = app.review

    def apply(lesson: Lesson) -> None:
        before = app.state.report
        review.history.add(edit := lesson.edit(app.workspace.author))

        def take_back() -> None:
            if review.history.next_undo is not edit:
                raise UserError("There are later changes; step back through them with Undo")
            review.history.undo()

        answers = {"Keep": None, "Undo": take_back}
        app.set(message=Message("", answers, reword=partial(_shift, before)))

    def failed(error: Exception) -> None:
        if not isinstance(error, NotServedError) or encoder:
            return app.complain(error, partial(learn, app, encoder))
        return app.say(
            "Learning needs a pretrained network, which could not be downloaded. Built-in "
            "filters need no download, but tell tissues apart less well.",
            {"Use built-in filters": partial(learn, app, BUILT_IN_ENCODER)},
        )

    def fit(progress: Progress) -> Lesson:
        lesson = learning.fit_lesson([review], progress, encoder)
        learning.prepare(review, lesson, progress)
        return lesson

    app.jobs.start("Learning", fit, apply, failed, lane="learning", holds=[review])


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
