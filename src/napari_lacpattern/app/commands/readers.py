"""Who is reading, and whether they read blind."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from napari_lacpattern.app.commands import cases, waiting, worklist
from napari_lacpattern.app.jobs import Scope
from napari_lacpattern.app.owner import App
from napari_lacpattern.app.state import Form, Question
from napari_lacpattern.errors import UserError
from napari_lacpattern.report.case import Case
from napari_lacpattern.review.workspace import UNNAMED
from napari_lacpattern.store import naming
from napari_lacpattern.study import readers

_MINE = "Mine: it gets this name"
_OTHERS = f"Somebody else's: it stays with '{UNNAMED}'"


def ask_name(app: App, why: str = "", then: Callable[[], Any] = lambda: None) -> None:
    workspace = app.workspace
    known = ", ".join(workspace.readers[:20])
    words = f"{why} Each reader has their own corrections, findings and sign-offs.".strip()
    words += f" Readers here: {known}." * bool(known)
    questions = [Question("Your name", workspace.reader)]
    if not workspace.reader and naming.has_unnamed_work(workspace.database):
        questions += [Question("The work so far is", choices={_MINE: True, _OTHERS: False})]

    def named(name: str, is_mine: bool = False) -> None:
        set_name(app, name, is_mine)
        if workspace.reader:
            then()

    app.set(form=Form("Reader", named, words, questions))


def stay_unnamed(app: App) -> None:
    app.workspace.remember_reader()


def set_name(app: App, name: str, takes_unnamed_work: bool = False) -> None:
    workspace, before = app.workspace, app.workspace.reader
    with workspace.as_reader(name) as checked:
        name, is_new = checked.reader, checked.reader not in ("", *checked.readers)
    if name != before:
        become(app, name, takes_unnamed_work=takes_unnamed_work and is_new)
    app.set(reading=replace(app.state.reading, own_reader=None))
    workspace.remember_reader()
    if takes_unnamed_work and name and not is_new:
        words = f"{name} already has reads here, so the work so far stays with '{UNNAMED}'."
        app.say(words, {"OK": None})


def become(
    app: App, name: str, case: Case | None = None, *, takes_unnamed_work: bool = False
) -> None:
    """Open `case`, or the open one again, as another reader has it."""
    app.require_saved()
    waiting.pause(app)
    for job in app.jobs.running:
        if job.scope is Scope.WINDOW and job.title:
            raise UserError(f"The reader cannot change until this is done: {job.title}")
    member, was_listing, before = app.state.member, app.state.shows_worklist, app.workspace.reader
    cases.close_slide(app)
    app.set(reading=replace(app.state.reading, own_reader=None), asking=None)
    app.workspace.reader = name
    try:
        if takes_unnamed_work:
            readers.take_unnamed_work(app.workspace)
    except UserError:
        app.workspace.reader = before
        raise
    finally:
        cases.open_case(app, case or app.case, None if case else member)
        app.set(shows_worklist=was_listing and not case)
        app.checked, app.backlog.waiting, app.backlog.tried = None, [], set()
        worklist.narrow(app)


def end_consensus(app: App) -> None:
    if (own := app.state.reading.own_reader) is not None:
        become(app, own)


def ask_to_read_blind(app: App, case_id: str) -> None:
    if not app.workspace.reader:
        again = partial(ask_to_read_blind, app, case_id)
        return ask_name(app, "A blind read needs a name.", again)
    choices = {"Other readers' work": False, "Other readers' work, and the model's map": True}
    words = "You start from nothing. What is hidden stays hidden until you sign."
    start = partial(read_blind, app, case_id)
    return app.set(form=Form("Read blind", start, words, [Question("Hide", "", choices)], "Start"))


def read_blind(app: App, case_id: str, hide_model: bool) -> None:
    app.require_saved()
    readers.start_blind(case := Case(app.workspace, case_id=case_id), hide_model=hide_model)
    cases.open_case(app, case)


def follow(app: App) -> None:
    workspace, reading = app.workspace, app.state.reading
    if app.backlog.blind_for != (basis := (app.case, workspace.reader, app.state.signed)):
        app.backlog.blind_for = basis
        reading = replace(reading, blindness=readers.blindness(app.case))
    asks_name = not (workspace.reader or workspace.is_reader_known)
    app.set(reading=replace(reading, reader=workspace.reader, asks_name=asks_name))
