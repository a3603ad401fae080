"""From a number to the tissue behind it: foci, close votes, and what to check next."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from napari_lacpattern.app.commands import cases, editing
from napari_lacpattern.app.jobs import Scope
from napari_lacpattern.app.owner import App
from napari_lacpattern.app.state import Uncertainty, Visit
from napari_lacpattern.classes import Label
from napari_lacpattern.geometry import Box, Patch, Point
from napari_lacpattern.inference.cells import BY_A_PERSON, LABEL_BITS, STATE_BITS, State
from napari_lacpattern.report.attention import Suggestion, next_to_check
from napari_lacpattern.review import regions

_STANDINGS = {
    State.GLASS: "Glass",
    State.WAITING: "Not analysed",
    State.UNREAD: "Could not be read",
}
_SEARCHING, _UNCERTAINTY = "searching", "uncertainty"


def display(app: App, /, **how: Any) -> None:
    """Set `shows_map`, `outlines`, `opacity` or `shows_uncertainty`."""
    app.set(**how)


def toggle(app: App, name: str) -> None:
    app.set(**{name: not getattr(app.state, name)})


def hover(app: App, point: Point) -> None:
    review = app.state.review
    if review is None or (cell := review.grid.box_at(point)).is_empty:
        return app.set(pointer="")
    value = review.cells[cell.top, cell.left]
    state, label = value & STATE_BITS, Label(value & LABEL_BITS)
    standing = _STANDINGS.get(state, "")
    top = list(regions.probabilities_at(review, point).items())[:3]
    if state in BY_A_PERSON:
        standing = f"{label.title}, {BY_A_PERSON[state]}"
    elif top and label is Label.NON_TUMOUR and top[0][0] is not label:
        standing = "Too small to count"
    elif state == State.PROVISIONAL:
        standing = f"{label.title}, provisional"
    votes = ", ".join(f"{label.text} {share:.0%}" for label, share in top if share >= 0.005)
    place = f"x {point[0] / 1000:.2f} mm, y {point[1] / 1000:.2f} mm"
    parts = [place, standing or label.title, votes and f"Model: {votes}"]
    return app.set(pointer="  ·  ".join(filter(None, parts)))


def next_focus(app: App, label: Label) -> None:
    """Show one class alone, and go to its largest focus or, asked again, the next largest."""
    review = app.review
    areas = {m: app.reviews.summary(m).measures.areas_mm2.get(label, 0) for m in app.case.members}
    best = max(areas, key=lambda member: member.included * areas[member])
    if not review.totals.areas_mm2[label] and best.included and areas[best]:
        return cases.show(app, best, then=partial(next_focus, app, label))
    if app.state.isolated is not label:
        app.visited = []
    app.set(isolated=label)

    def arrive(foci: list[regions.Focus]) -> None:
        if not foci:
            show_all(app)
            return app.say(f"No {label.title.lower()} on this slide.")
        # By place, not by rank: relabelling a focus moves the others up.
        if all(focus.patch.box in app.visited for focus in foci):
            app.visited = []
        rank = next(n for n, focus in enumerate(foci) if focus.patch.box not in app.visited)
        _visit(app, foci[rank].patch, foci[rank].patch.box)
        return app.say(
            f"{label.title}: focus {rank + 1}, {foci[rank].mm2:.2f} mm² "
            f"of {review.totals.areas_mm2[label]:.2f} mm² on this slide.",
            {
                "Next focus": partial(next_focus, app, label),
                "Show all classes": partial(show_all, app),
            },
        )

    search = partial(regions.foci, review, label)
    return app.jobs.start("", lambda _: search(), arrive, scope=Scope.SLIDE, lane=_SEARCHING)


def show_deciding(app: App, classes: Sequence[Label]) -> None:
    """Go to the class, of those in doubt, that is not yet on show."""
    if present := [label for label in classes if app.state.report.areas_mm2[label]]:
        shown = app.state.isolated
        after = present.index(shown) + 1 if shown in present else 0
        next_focus(app, present[after % len(present)])


def show_all(app: App) -> None:
    app.set(isolated=None, selection=None, message=None)


def check_next(app: App) -> None:
    search = partial(next_to_check, app.review, app.state.report.areas_mm2, set(app.visited))

    def arrive(found: Suggestion | None) -> None:
        if found is None:
            return app.say("No unreviewed part of the map is left to check.")
        show_all(app)
        _visit(app, found.patch, found.area)
        stake = "could change" if found.decisive else "would not change"
        return app.say(
            f"Mapped as {found.shown.title.lower()}, but may be {found.rival.title.lower()}. "
            f"Errors of this kind {stake} the grade or subtype. Accept it, or pick a class."
        )

    app.jobs.start("Searching", lambda _: search(), arrive, scope=Scope.SLIDE, lane=_SEARCHING)


def follow_uncertainty(app: App) -> None:
    """It is worked out for the whole slide, so not again while votes are coming in."""
    review, shown = app.state.review, app.state.uncertainty
    if review is None or not app.state.shows_uncertainty:
        app.jobs.cancel_lane(_UNCERTAINTY)
        return app.set(uncertainty=None)
    totals = review.totals
    is_stale = shown is None or (
        shown.of is not totals.counts and not app.analyser.queue.is_working
    )

    def work(_: object) -> Uncertainty:
        closeness = regions.runners_up(review, review.grid.box)[1]
        return Uncertainty((255 * closeness).astype(np.uint8), totals.counts)

    if is_stale and not app.jobs.is_busy(_UNCERTAINTY):
        options: dict[str, Any] = {"scope": Scope.SLIDE, "lane": _UNCERTAINTY}
        app.jobs.start("", work, lambda found: app.set(uncertainty=found), **options)
    return None


def _visit(app: App, patch: Patch, box: Box) -> None:
    app.visited.append(box)
    app.set(visit=Visit(box.rect(app.review.grid.cell_um)), shows_map=True)
    editing.select(app, patch)
