"""Pins and ruler lines."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from napari_lacpattern.app.commands import cases
from napari_lacpattern.app.owner import App
from napari_lacpattern.app.state import Form, Question, Visit
from napari_lacpattern.classes import PATTERNS, Label
from napari_lacpattern.geometry import Point, Rect
from napari_lacpattern.report.case import Member
from napari_lacpattern.review import pins
from napari_lacpattern.review.pins import KINDS, MAX_NOTE, Kind, Pin
from napari_lacpattern.review.review import Review


def pin(app: App, review: Review, point: Point) -> None:
    if review is app.state.review and not review.grid.box_at(point).is_empty:
        ask_about(app, Pin.at(review, point))


def measure(app: App, review: Review, start: Point, end: Point) -> None:
    if review is app.state.review:
        _put(app, review, Pin.at(review, start, end))
        keep = partial(app.case.measure_invasive, review.slide, start, end)
        app.say(pins.length(start, end), {"Use as invasive size": keep})


def ask_about(app: App, pin: Pin) -> None:
    review = app.review

    def answered(note: str, kind: Kind = "note", shows: Label | None = None) -> None:
        if review is app.state.review:
            _put(app, review, pin.updated(note, kind=kind, shows=shows))

    questions = [Question("Note", pin.note, most=MAX_NOTE)]
    if not pin.is_ruler:
        fields = {"No": None} | {f"As the typical field of {p.text}": p for p in PATTERNS}
        now = next(title for title, label in fields.items() if label is pin.shows)
        questions += [
            Question("It marks", pin.kind.capitalize(), {k.capitalize(): k for k in KINDS}),
            Question("Show in the report", now, fields),
        ]
    app.set(form=Form(pin.noun.capitalize(), answered, "", questions))


def go_to(app: App, member: Member, pin: Pin) -> None:
    def arrive() -> None:
        xs, ys = zip(*pin.points(app.review.slide.require_mpp()), strict=True)
        app.set(visit=Visit(Rect(min(xs), min(ys), max(xs), max(ys))), shows_map=True)

    _on_its_slide(app, member, arrive)


def change(app: App, member: Member, pin: Pin) -> None:
    _on_its_slide(app, member, partial(ask_about, app, pin))


def remove(app: App, member: Member, pin: Pin) -> None:
    def take_out() -> None:
        pins.remove(app.review, pin)
        app.say(f"The {pin.noun} is removed. Undo brings it back.")

    _on_its_slide(app, member, take_out)


def _put(app: App, review: Review, pin: Pin) -> None:
    app.set(shows_map=True)
    pins.put(review, pin)
    app.case.keep()


def _on_its_slide(app: App, member: Member, then: Callable[[], Any]) -> None:
    if app.state.review and app.state.member and app.state.member.key == member.key:
        then()
    else:
        cases.show(app, member, then=then)
