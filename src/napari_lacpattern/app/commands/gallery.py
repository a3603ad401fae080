"""Galleries: fields from all over the case, to be checked and corrected at a glance."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from PIL import Image

from napari_lacpattern.app.commands import cases, editing
from napari_lacpattern.app.owner import App
from napari_lacpattern.app.state import Exhibit, Gallery, Visit
from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Box, Patch
from napari_lacpattern.inference.analysis import in_parallel
from napari_lacpattern.progress import Progress, silent
from napari_lacpattern.report.case import Member
from napari_lacpattern.review import regions, similar
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.totals import count

PAGE = 24
PICTURE_PX = 88
_FIELD_UM = 250
_MOST_SLIDES = 12  # They are open together.
_LANE = "gallery"

_Found = list[tuple[Review, Patch]]


def of_pattern(app: App, label: Label, page: int = 0) -> None:
    """The largest foci come first: they weigh most on the grade."""

    def find(reviews: list[Review], progress: Progress) -> _Found:
        foci = [(focus, review) for review in reviews for focus in regions.foci(review, label)]
        return [(review, focus.patch) for focus, review in sorted(foci, key=lambda f: -f[0].mm2)]

    areas = {m: app.reviews.summary(m).measures.areas_mm2.get(label, 0) for m in app.case.members}
    members = sorted(filter(areas.get, areas), key=lambda member: -areas[member])
    _open(app, f"{label.title}, largest first", members, find, page)


def like_selection(app: App) -> None:
    review, patch, shown = app.review, editing.selection_of(app).patch, app.state.member

    def find(reviews: list[Review], progress: Progress) -> _Found:
        others = [each for each in reviews if each is not review]
        fields = similar.similar_fields(review, patch, others, 4 * PAGE, progress)
        return [(each, Patch.trimmed(box, each.tissue[box.slices])) for each, box, _ in fields]

    members = sorted(app.case.members, key=lambda member: member != shown)
    _open(app, "Most like the selection", members, find, 0)


def _open(
    app: App,
    title: str,
    members: Sequence[Member],
    find: Callable[[list[Review], Progress], _Found],
    page: int,
) -> None:
    included = [member for member in members if member.included]
    searched = included[:_MOST_SLIDES]
    scope = f" (in {len(searched)} of {len(included)} slides)" * (len(searched) < len(included))

    def start(reviews: list[Review]) -> None:
        by_review = {app.reviews.open[m.key]: m for m in searched if m.key in app.reviews.open}

        def exhibit(found: tuple[Review, Patch]) -> Exhibit:
            return Exhibit(by_review[found[0]], found[1], _picture(*found), _caption(*found))

        def work(progress: Progress) -> Gallery:
            found = find(reviews, progress)
            exhibits = in_parallel(exhibit, found[page * PAGE :][:PAGE], "", silent)
            turn = partial(_open, app, title, members, find)
            return Gallery(title + scope, tuple(exhibits), page, -(-len(found) // PAGE), turn)

        failed = partial(app.complain, retry=partial(start, reviews))
        show = partial(_show, app)
        app.jobs.start("Searching", work, show, failed, lane=_LANE, holds=reviews)

    app.reviews.request(searched, start, "Searching", lane=_LANE)


def _show(app: App, gallery: Gallery) -> None:
    app.set(gallery=gallery, selection=None)


def turn(app: App, by: int) -> None:
    if (gallery := app.state.gallery) and 0 <= gallery.page + by < gallery.pages:
        gallery.turn_to(gallery.page + by)


def tick(app: App, ticked: frozenset[int]) -> None:
    if app.state.gallery:
        app.set(gallery=replace(app.state.gallery, ticked=ticked), selection=None)


def close(app: App) -> None:
    app.jobs.cancel_lane(_LANE)
    app.set(gallery=None)


def go_to(app: App, exhibit: Exhibit) -> None:
    def arrive() -> None:
        app.set(visit=Visit(exhibit.patch.box.rect(app.review.grid.cell_um)), shows_map=True)
        editing.select(app, exhibit.patch)

    if app.state.review and app.state.member and app.state.member.key == exhibit.member.key:
        arrive()
    else:
        cases.show(app, exhibit.member, then=arrive)


def pick(app: App, label: Label) -> None:
    """Give a class to the ticked fields or, with none, to the selection and the brush."""
    if not _apply(app, lambda review, patch: review.paint(patch, label), label):
        editing.pick(app, label)


def accept(app: App) -> None:
    if not _apply(app, Review.accept, None):
        editing.accept(app)


def _apply(app: App, gesture: Callable[[Review, Patch], bool], label: Label | None) -> bool:
    if (gallery := app.state.gallery) is None or not gallery.ticked:
        return False
    chosen = [gallery.exhibits[index] for index in sorted(gallery.ticked)]
    members = list(dict.fromkeys(exhibit.member for exhibit in chosen))

    def apply(reviews: list[Review]) -> None:
        made = {}
        for member in (member for member in members if member.key in app.reviews.open):
            review = app.reviews.open[member.key]
            patch = _joined([exhibit.patch for exhibit in chosen if exhibit.member == member])
            if editing.correct(app, partial(gesture, review, patch), painted=label):
                made[member] = review.history.edits[-1].id
        done = f"Now {label.text}" if label else "Accepted"
        exhibits = [
            replace(each, caption=done) if each in chosen else each for each in gallery.exhibits
        ]
        app.set(gallery=replace(gallery, exhibits=tuple(exhibits), ticked=frozenset()))
        undo = partial(app.reviews.request, list(made), partial(take_back, set(made.values())))
        app.say(f"{done}: {len(chosen)} of the gallery's fields.", {"OK": None, "Undo": undo})

    def take_back(ids: set[str], reviews: list[Review]) -> None:
        if not all(each.history.next_undo and each.history.next_undo.id in ids for each in reviews):
            raise UserError("There are later changes; step back through them with Undo")
        for review in reviews:
            editing.correct(app, review.history.undo)
        app.set(gallery=gallery)

    app.reviews.request(members, apply)
    return True


def _joined(patches: list[Patch]) -> Patch:
    box = Box.around([patch.box for patch in patches])
    mask = np.zeros(box.shape, bool)
    for patch in patches:
        mask[patch.box.within(box)] |= patch.mask
    return Patch(box, mask)


def _picture(review: Review, patch: Patch) -> Image.Image:
    """The tissue around the point that lies deepest in the patch."""
    depth = cv2.distanceTransform(np.pad(patch.mask, 1).view(np.uint8), cv2.DIST_L2, 3)
    column, row = cv2.minMaxLoc(depth)[3]
    mpp, cell_um = _FIELD_UM / PICTURE_PX, review.grid.cell_um
    y, x = (
        round((n - 0.5) * cell_um / mpp) for n in (patch.box.top + row, patch.box.left + column)
    )
    return Image.fromarray(review.slide.read(Box(y, x, y, x).grown(PICTURE_PX // 2), mpp))


def _caption(review: Review, patch: Patch) -> str:
    counts = count(review.labels(patch.box) * patch.mask)[1 : len(Label)]
    label = Label(int(counts.argmax()) + 1).text if counts.any() else "not mapped"
    return f"{label}\n{patch.mask.sum() * review.grid.cell_mm2:.2f} mm²"
