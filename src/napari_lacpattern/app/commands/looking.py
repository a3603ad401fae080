"""Where the view is, and what has been in it."""

from __future__ import annotations

import time
from functools import partial
from pathlib import Path

from napari_lacpattern.app.commands import cases
from napari_lacpattern.app.commands.files import write
from napari_lacpattern.app.owner import App
from napari_lacpattern.app.state import Form, Question
from napari_lacpattern.errors import UserError
from napari_lacpattern.files import write_export
from napari_lacpattern.geometry import Rect
from napari_lacpattern.progress import Progress
from napari_lacpattern.report.pictures import encoded
from napari_lacpattern.report.snapshot import snapshot
from napari_lacpattern.review import drawing
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.seen import LEAST_POWER, Standpoint

_SAVING_S = 30  # Each save has other windows read the workspace again.


def look_at(app: App, review: Review, view: Rect, um_per_px: float) -> None:
    if review is app.state.review:
        is_first = review.seen.standpoint is None
        app.analyser.view, review.seen.standpoint = view, Standpoint(view.centre, um_per_px)
        if is_first or time.monotonic() > app.looking_saved + _SAVING_S:
            app.save_looking()
        if is_first:
            app.reviews.outdate(review.slide.fingerprint)


def see(app: App, review: Review, view: Rect, um_per_px: float) -> None:
    """Unlike `look_at`, this is not sent for the places that the camera passes in a jump."""
    if review is app.state.review and review.seen.add(view, um_per_px):
        app.reviews.outdate(review.slide.fingerprint)


def next_unseen(app: App) -> None:
    review, view = app.review, app.analyser.view
    if view is None or (here := review.seen.standpoint) is None:
        return
    see(app, review, view, here.um_per_px)
    if there := review.seen.next_field(review.cells, view, here.um_per_px):
        app.set(standpoint=there)
        return
    words = f"You have seen all the tumour mapped on this slide, at {LEAST_POWER}× or more."
    left = [
        member
        for member in app.case.members
        if member.included
        and member.key != review.slide.fingerprint
        and not (measures := app.reviews.summary(member).measures).problem
        and (measures.seen or 0) < 1
    ]
    app.say(words, {"Next slide": partial(cases.show, app, left[0])} if left else {})


def ask_to_save_picture(app: App) -> None:
    state, review, view = app.state, app.review, app.analyser.view
    if view is None or (here := review.seen.standpoint) is None:
        raise UserError("None of the slide is in view")
    power = drawing.magnification(here.um_per_px)
    fill = 0 if state.outlines else drawing.fill_opacity(state.opacity, power)

    def chosen(opacity: float | None, path: Path, kind: str) -> None:
        def work(progress: Progress, force: bool) -> None:
            write_export(path, encoded(snapshot(review, view, opacity), kind), force=force)

        write(app, path, work)

    choices = [("With the map", fill), ("Without the map", None)]
    question = Question("Picture", choices=dict(choices[:: 1 if state.shows_map else -1]))
    words = "What is in view, with a scale bar. No name is written in it."
    kinds = {"JPEG": ".jpg", "PNG": ".png"}
    app.set(form=Form("Save picture", chosen, words, [question], "Save…", "picture", kinds))
