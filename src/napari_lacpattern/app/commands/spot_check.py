"""Going through a spot check's points with the map hidden, and acting on its result."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import partial

from napari_lacpattern.app.commands import cases, editing
from napari_lacpattern.app.jobs import Scope
from napari_lacpattern.app.owner import App
from napari_lacpattern.app.state import Asking, Figures
from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.progress import Progress
from napari_lacpattern.report.spot_check import validation
from napari_lacpattern.report.spot_check.check import Spot, SpotCheck, as_findings
from napari_lacpattern.report.spot_check.record import records_of, summary_of
from napari_lacpattern.review.review import Review


def start(app: App, *, afresh: bool = False) -> None:
    """Resume the case's check, or draw one once all that can be mapped is mapped."""
    if not (keys := _included(app)):
        raise UserError("Open a slide first")
    app.require_saved()

    def draw() -> None:
        case = copy.copy(app.case)
        seed = SpotCheck.unused_seed(case) if afresh else None

        def work(progress: Progress) -> SpotCheck:
            return SpotCheck(case, seed, by_slide=True, progress=progress)

        app.jobs.start("Drawing points", work, partial(_ask, app), lane="spot check")

    if afresh or not any(records_of(app.workspace, keys)):
        app.analyser.finish_case(draw)
    else:
        draw()


def answer(app: App, spot: Spot, label: Label | None) -> None:
    """`spot` is the one that was on screen, so a second key cannot answer for one not yet seen."""
    asking = app.state.asking
    if asking and asking.is_shown and asking.spot == spot:
        try:
            asking.check.answer(spot, label)
            app.case.keep()
        finally:  # An answer that could not be saved yet still stands.
            _ask(app, asking.check)


def back(app: App) -> None:
    if asking := app.state.asking:
        try:
            asking.check.back()
        finally:
            _ask(app, asking.check)


def stop(app: App) -> None:
    if app.state.asking:
        app.set(asking=None, shows_map=True, message=None)


def adopt(app: App) -> None:
    cases.state(app, **as_findings(app.state.spot_check))
    stop(app)


def correct(app: App) -> None:
    stop(app)
    if app.state.spot_check is None:
        raise UserError("The spot check has no answers to count yet")
    check = SpotCheck(app.case, None)

    def apply(reviews: list[Review]) -> None:
        points = editing.correct(app, lambda: sum(map(check.correct, reviews)))
        done = f"Corrected the map at {points} point{'s' * (points > 1)}."
        app.say(done if points else "The map agrees with every answer.")

    app.reviews.request([m for m in app.case.members if m.included], apply, "Reading slides")


def show_validation(app: App) -> None:
    def show(found: list[validation.Validation]) -> None:
        if not found:
            return app.say(f"{validation.NOTHING_YET.capitalize()}.")
        return app.set(validation=Figures("\n\n".join(each.as_text() for each in found)))

    app.jobs.start(
        "Scoring", lambda _: validation.validate(app.workspace), show, scope=Scope.WINDOW
    )


def follow(app: App) -> None:
    """Keep the report's summary up to date, and the reader blind whatever else has been asked."""
    keys, state = _included(app), app.state
    sizes = [summary.measures.mpp for summary in state.summaries]
    if app.checked != (basis := (app.case, keys, app.workspace.reader, sizes)):
        app.checked = basis
        app.set(spot_check=summary_of(app.workspace, keys))
    if (asking := state.asking) is None:
        return
    is_there = state.member and state.member.key == asking.spot.key
    is_resized = state.slide and state.slide.mpp != asking.check.mpp_of(asking.spot)
    if is_there and asking.check.keys == keys and not is_resized:
        app.set(shows_map=False, pointer="", selection=None, similar=None, gallery=None)
    else:
        stop(app)


def _included(app: App) -> set[str]:
    return {member.key for member in app.case.members if member.included}


def _ask(app: App, check: SpotCheck) -> None:
    app.checked = None
    if check.keys != _included(app):
        return stop(app)
    if (spot := check.next()) is None:
        stop(app)
        return app.say("Every point of this spot check has an answer.")

    def arrived() -> None:
        if (asking := app.state.asking) and asking.spot == spot:
            app.set(asking=replace(asking, is_shown=True))
            app.say("Name what lies in the gap of the cross-hair. Drag to move, scroll to zoom.")

    app.set(asking=Asking(check, spot, check.answered, check.uncounted, check.cannot_tell))
    if app.state.review and app.state.member and app.state.member.key == spot.key:
        return arrived()
    return cases.show(app, next(m for m in app.case.members if m.key == spot.key), arrived)
