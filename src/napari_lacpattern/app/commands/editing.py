"""Selecting, correcting, and taking back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from napari_lacpattern.app import lessons
from napari_lacpattern.app.choice import model_for
from napari_lacpattern.app.jobs import Scope
from napari_lacpattern.app.owner import App
from napari_lacpattern.app.state import Selection
from napari_lacpattern.classes import TUMOUR_CLASSES, Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Patch, Point
from napari_lacpattern.progress import Progress
from napari_lacpattern.review import regions
from napari_lacpattern.review.history import Edit
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.second_look import Proposal, second_look
from napari_lacpattern.review.totals import classes_in


def select(app: App, patch: Patch | None, *, only: tuple[Label, ...] = ()) -> None:
    """What was said about a selection goes with it, unless it waits for an answer."""
    before, message, selection = app.state.selection, app.state.message, None
    if patch:
        selection = Selection(patch, classes_in(app.review.labels(patch.box) * patch.mask), only)
    if message and (not message.answers or (before and before.proposal)):
        app.set(message=None)
    app.set(selection=selection)


def select_region(app: App, point: Point) -> None:
    select(app, regions.region_at(app.review, point))


def lasso(app: App, review: Review, patch: Patch) -> None:
    """Around glands, a lasso takes in their stroma, which is not meant."""
    if review is app.state.review:
        model = review.mapper.info
        select(app, patch, only=TUMOUR_CLASSES if model and model.follows_structures else ())


def restrict(app: App, only: tuple[Label, ...]) -> None:
    app.set(selection=replace(selection_of(app), only=only))


def pick(app: App, label: Label) -> None:
    """Take a class in hand and, if something is selected, give it that class."""
    app.set(label=label)
    if (selection := app.state.selection) is None:
        return
    review, whole, only = app.review, selection.patch, selection.only
    if only == TUMOUR_CLASSES and label is Label.EXCLUDED:
        only = ()  # A fold or necrosis is excluded with its stroma.
    patch = whole.where(np.isin(review.labels(whole.box), only)) if only else whole
    correct(app, partial(review.paint, patch, label), painted=label)
    if only == TUMOUR_CLASSES and label in TUMOUR_CLASSES:
        words = "Only the tumour in it was relabelled." if patch else "No tumour is mapped in it."
        everything = partial(correct, app, partial(review.paint, whole, label), painted=label)
        app.say(words, {"Relabel all tissue": everything, "OK": None})


def paint(app: App, review: Review, patch: Patch, *, erase: bool = False) -> None:
    """`review` is the one that was on screen when the stroke was made."""
    if review is not app.state.review:
        return
    label = None if erase else app.state.label
    correct(
        app, lambda: review.paint(patch, label) if label else review.revert(patch), painted=label
    )
    if patch and not erase and not (patch.mask & review.tissue[patch.box.slices]).any():
        app.say("That is glass. If it is tissue, lasso it and choose Add tissue.")


def accept(app: App) -> None:
    selection, review = selection_of(app), app.review
    proposal = selection.proposal
    correct(app, lambda: proposal.accept(review) if proposal else review.accept(selection.patch))


def revert(app: App) -> None:
    correct(app, partial(app.review.revert, selection_of(app).patch))


def add_tissue(app: App) -> None:
    correct(app, partial(app.review.add_tissue, selection_of(app).patch))


def not_this(app: App) -> None:
    """The selection stays, so that the key can be pressed again."""
    selection = selection_of(app)
    patch = selection.patch
    if selection.only:
        patch = patch.where(np.isin(app.review.labels(patch.box), selection.only))
    label = correct(app, partial(regions.take_next_class, app.review, patch))
    select(app, patch)
    app.say(f"Now {label.title.lower()}, the model's next choice.")


def look_again(app: App, source: str | None = None) -> None:
    """Re-run the selection in eight orientations, or with the model at `source`."""
    patch, review = selection_of(app).patch, app.review

    def work(progress: Progress) -> Proposal:
        return second_look(review, patch, model_for(app.loader, source), progress)

    def preview(proposal: Proposal) -> None:
        select(app, proposal.patch)
        app.set(selection=replace(selection_of(app), proposal=proposal), shows_map=True)
        app.say(
            f"Preview by {proposal.by}: {proposal.changed_share(review):.0%} of the "
            "selection would change.",
            {"Accept": partial(accept, app), "Reject": partial(select, app, None)},
        )

    app.jobs.start("Looking again", work, preview, scope=Scope.SLIDE, lane="looking")


def undo(app: App) -> None:
    edit = correct(app, app.review.history.undo, deselect=False)
    if edit:
        echo(app, edit, in_force=False)
    app.say(f"Undone: {edit.action}." if edit else "Nothing to undo.")


def redo(app: App) -> None:
    edit = correct(app, app.review.history.redo, deselect=False)
    if edit:
        echo(app, edit, in_force=True)
    app.say(f"Redone: {edit.action}." if edit else "Nothing to redo.")


def echo(app: App, edit: Edit, *, in_force: bool) -> None:
    """A lesson is one step for the whole case."""
    if edit.target == "model":
        for key, history in lessons.histories(app.case, app.reviews.open).items():
            history.echo(edit, in_force)
            app.reviews.outdate(key)


def selection_of(app: App) -> Selection:
    if app.state.selection is None:
        raise UserError("Click a region, or lasso an area, first")
    return app.state.selection


def correct(
    app: App, gesture: Callable[[], Any], *, painted: Label | None = None, deselect: bool = True
) -> Any:
    """No change is made unseen. The first one saves the case, whose slides belong together."""
    app.set(shows_map=True)
    if deselect:
        select(app, None)
    result = gesture()
    if result and not (isinstance(result, Edit) and result.target == "pins"):
        app.case.keep()
        is_lesson = isinstance(result, Edit) and result.target == "model"
        app.is_corrected, app.last_painted = not is_lesson, painted
        app.set(similar=None)
    return result
