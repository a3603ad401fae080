"""The list of cases: showing it, changing it, and keeping each case's state in it current."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from napari_lacpattern.app.commands import cases, spot_check
from napari_lacpattern.app.jobs import Scope
from napari_lacpattern.app.listing import FolderQuestion, Proposed, Query
from napari_lacpattern.app.owner import App
from napari_lacpattern.app.state import Form, Question
from napari_lacpattern.errors import UserError
from napari_lacpattern.progress import Progress
from napari_lacpattern.report.case import Case
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.study import worklist
from napari_lacpattern.study.sheet import Listed
from napari_lacpattern.study.worklist import Item

_LISTING = "listing"


def show(app: App) -> None:
    """A single slide that has been corrected becomes a case, or the list would lack it."""
    if app.state.edits:
        app.case.keep(even_one=True)
    app.backlog.is_in_use = app.backlog.is_stale = True
    app.backlog.noted = ()
    spot_check.stop(app)
    app.set(shows_worklist=True)


def hide(app: App) -> None:
    app.set(shows_worklist=False)


def narrow(app: App, /, **query: Any) -> None:
    """Set fields of the `Query`."""
    app.set(query=replace(app.state.query, **query))
    app.backlog.is_stale = True
    app.jobs.cancel_lane(_LISTING)


def open_item(app: App, item: Item) -> None:
    if item.id == app.case.id and app.state.review:
        hide(app)
    else:
        wanted = app.wanted_model  # That of `view --model`, which had no slide to go to.
        cases.open_case(app, Case(app.workspace, case_id=item.id))
        app.wanted_model = wanted


def open_first(app: App) -> None:
    """The list on screen may not have caught up with what was typed."""
    query = app.state.query

    def arrive(listed: list[Item]) -> None:
        if listed:
            open_item(app, listed[0])

    app.jobs.start("", lambda _: _listed(app.workspace, query), arrive)


def next_case(app: App) -> None:
    """In the order of the list as the user last left it."""
    query, after = app.state.query, app.case.id

    def arrive(listed: list[Item]) -> None:
        if item := worklist.next_case(listed, after):
            return open_item(app, item)
        show(app)
        return app.say("No other case on the list waits to be signed.")

    app.backlog.is_in_use = app.backlog.is_stale = True
    app.jobs.start("", lambda _: _listed(app.workspace, query), arrive)


def ask_to_rename(app: App, item: Item) -> None:
    question = Question("Name", item.name)
    app.set(form=Form("Rename the case", partial(rename, app, item), "", [question], "Rename"))


def rename(app: App, item: Item, name: str) -> None:
    worklist.rename(app.workspace, item.id, name)
    app.case.reload()
    app.backlog.is_stale = True


def archive(app: App, chosen: Sequence[Item], archived: bool = True) -> None:
    app.backlog.is_stale = True
    for item in chosen:
        worklist.archive(app.workspace, item.id, archived)
    what = chosen[0].name if len(chosen) == 1 else f"{len(chosen)} cases"
    undo = partial(archive, app, chosen, not archived)
    app.say(f"{'Archived' if archived else 'Restored'} {what}.", {"OK": None, "Undo": undo})


def propose(app: App, folder: Path) -> None:
    def offer(found: list[Listed]) -> None:
        app.set(proposed=Proposed(folder, tuple(found)))

    app.jobs.start("Listing slides", lambda _: worklist.propose(folder), offer, scope=Scope.WINDOW)


def add(app: App, listed: Sequence[Listed]) -> None:
    def added(notes: list[str]) -> None:
        more = f" And {len(notes) - 3} more." * (len(notes) > 3)
        words = f"Added {len(listed) - len(notes)} of {len(listed)} cases. {' '.join(notes[:3])}"
        app.say(words.strip() + more, {"OK": None})

    apart(app, "Adding cases", lambda own, p: worklist.add(own, listed, p), added)


def apart(
    app: App,
    title: str,
    work: Callable[[Workspace, Progress], Any],
    then: Callable[[Any], Any],
    otherwise: Callable[[Exception], Any] | None = None,
    lane: str | None = None,
) -> None:
    """Run long work that also stores. Like a command in a terminal, it has its own connection,
    and the window takes in what it saves in the same way."""
    app.require_saved()
    reader = app.workspace.reader

    def run(progress: Progress) -> Any:
        with app.workspace.as_reader(reader) as own:
            return work(own, progress)

    def done(result: Any) -> None:
        cases.keep_in_step(app)
        then(result)

    app.jobs.start(title, run, done, otherwise, scope=Scope.WINDOW, lane=lane)


def ask_for_folder(app: App, title: str, then: Callable[[Path], Any]) -> None:
    app.set(folder_question=FolderQuestion(title, then))


def follow(app: App) -> None:
    _note(app)
    backlog, query = app.backlog, app.state.query

    def read(progress: Progress) -> tuple[list[Item], list[str]]:
        every = listed = _listed(app.workspace, query)
        if query.search or query.archived:
            every = _listed(app.workspace, replace(query, search="", archived=False))
        return listed, [item.id for item in every if item.state == "not analysed"]

    def take(found: tuple[list[Item], list[str]]) -> None:
        listed, backlog.waiting = found
        app.set(worklist=tuple(listed))

    if backlog.is_in_use and backlog.is_stale and not app.jobs.is_busy(_LISTING):
        backlog.is_stale = False
        app.jobs.start("", read, take, scope=Scope.WINDOW, lane=_LISTING)


def _listed(workspace: Workspace, query: Query) -> list[Item]:
    found = worklist.items(workspace, query.search, archived=query.archived)
    return worklist.in_order(found, query.order, descending=query.descending)


def _note(app: App) -> None:
    case, report, signed = app.case, app.state.report, app.state.signed
    basis = case.id, report, signed
    is_read = case.members and all(map(app.reviews.is_read, case.members))
    if is_read and basis != app.backlog.noted and not app.workspace.database.has_unsaved:
        app.backlog.noted = basis
        with contextlib.suppress(UserError):  # A workspace that is read-only still shows.
            standing = worklist.note(case, report), report.grade, case.name, case.keys
            app.backlog.is_stale |= standing != app.backlog.standing
            app.backlog.standing = standing
