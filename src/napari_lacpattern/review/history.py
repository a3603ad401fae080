"""One history for every kind of edit, which survives a restart."""

from __future__ import annotations

import dataclasses

from psygnal import Signal

from napari_lacpattern.errors import UserError
from napari_lacpattern.store import edits, slides
from napari_lacpattern.store.database import DamagedError, Database, NotSavedError, Statement
from napari_lacpattern.store.edits import Edit

__all__ = ["Edit", "History"]


class History:
    """Edits are only ever appended or flagged, so two windows on one slide overwrite nothing.

    Undo reaches the edits that were there at opening and those made here, not another window's.
    A change takes effect even when saving it then raises `NotSavedError`.
    """

    toggled = Signal(list)
    """The edits that have just come into force, or gone out of it."""

    def __init__(self, database: Database, slide: str, reader: str | None = None) -> None:
        self._database, self._slide = database, slide
        self.reader = database.reader if reader is None else reader
        self._edits: dict[str, Edit] = {}
        self._damaged: dict[str, str] = {}
        self._status: dict[str, str] = {}
        self._revision: int | None = None
        self._own: list[str] = []
        # These follow from the rest, and are kept so that a stroke need not walk all edits.
        self._in_force: list[Edit] = []
        self._undoable: list[Edit] = []
        self._redoable: list[Edit] = []
        self.sync()
        self._own = [key for key in self._status if self._is_a_step(key)]
        self._index()

    @property
    def edits(self) -> list[Edit]:
        """The edits in force, oldest first."""
        return self._in_force.copy()

    @property
    def damaged(self) -> dict[str, str]:
        """The names, by id, of edits that should be in force and cannot be read."""
        return {
            key: name
            for key, name in self._damaged.copy().items()
            if self._status.get(key) not in ("undone", "discarded")
        }

    @property
    def next_undo(self) -> Edit | None:
        return next(iter(self._undoable[-1:]), None)

    @property
    def next_redo(self) -> Edit | None:
        return next(iter(self._redoable[:1]), None)

    def add(self, edit: Edit) -> None:
        self.sync()
        discards = [self._flag(old.id, "discarded") for old in self._redoable]
        self._edits[edit.id], self._status[edit.id] = edit, "done"
        self._own.append(edit.id)
        self._in_force.append(edit)
        self._undoable.append(edit)
        self._redoable = []
        self._save([edit], *discards, *self._adding(edit))

    def renew(self, edit: Edit | None) -> None:
        """Replace the `automatic` edit. It follows from the others, so it is no step of its own."""
        self.sync()
        old = [each for each in self._edits.values() if each.details.get("automatic")]
        statements = [statement for each in old for statement in edits.deleting(each.id)]
        for each in old:
            del self._edits[each.id]
            self._status.pop(each.id, None)
        if edit:
            edit = dataclasses.replace(edit, details=edit.details | {"automatic": True})
            self._edits[edit.id], self._status[edit.id] = edit, "done"
            statements += self._adding(edit)
        if changed := edit or next(iter(old), None):
            self._commit(changed, *statements)

    def echo(self, edit: Edit, in_force: bool) -> None:
        """Undo or redo this slide's copy of an edit that was made on several slides as one."""
        self.sync()
        was, now = ("undone", "done") if in_force else ("done", "undone")
        for each in list(self._edits.values()):
            is_copy = each.details.get("id", each.id) == edit.details.get("id")
            if is_copy and self._status.get(each.id) in (was, "discarded" if in_force else was):
                self._commit(each, self._flag(each.id, now))

    def undo(self) -> Edit | None:
        self.sync()
        if edit := self.next_undo:
            self._commit(edit, self._flag(edit.id, "undone"))
        return edit

    def redo(self) -> Edit | None:
        self.sync()
        if edit := self.next_redo:
            self._commit(edit, self._flag(edit.id, "done"))
        return edit

    def discard_damaged(self) -> None:
        if damaged := self.damaged:
            self._save([], *[self._flag(key, "discarded") for key in damaged])

    def sync(self) -> None:
        """Take in what other windows and commands have done to this slide."""
        # What waits to be saved is newer than what is stored, but a new history has nothing else.
        if self._revision is not None and self._database.has_unsaved:
            return
        if (revision := edits.revision(self._database, self._slide)) == self._revision:
            return
        stored, self._revision = edits.statuses(self._database, self._slide, self.reader), revision
        if list(stored.items()) == list(self._status.items()):
            return
        for key in stored.keys() - self._edits.keys() - self._damaged.keys():
            try:
                self._edits[key] = edits.read(self._database, key)
            except DamagedError as error:
                self._damaged[key] = str(error)
            if stored[key] not in ("done", "undone", "discarded"):
                self._damaged.setdefault(key, key[:8])
        before, self._status = self._status, stored
        self._index()
        changed = [key for key in stored | before if stored.get(key) != before.get(key)]
        self.toggled.emit([self._edits[key] for key in changed if key in self._edits])

    def _is_a_step(self, key: str) -> bool:
        return key in self._edits and not self._edits[key].details.get("automatic")

    def _index(self) -> None:
        done = [key for key, status in self._status.items() if status == "done"]
        self._in_force = [self._edits[key] for key in done if key not in self._damaged]
        self._undoable, self._redoable = map(self._own_that_are, ("done", "undone"))

    def _adding(self, edit: Edit) -> list[Statement]:
        statements = edits.adding(self._slide, self.reader, edit)
        if self.reader and edit.target == "model":  # A base that came later would void the lesson.
            statements.append(slides.pinning(self._slide, self.reader, even_none=True))
        return statements

    def _own_that_are(self, status: str) -> list[Edit]:
        return [self._edits[key] for key in self._own if self._status.get(key) == status]

    def _flag(self, key: str, status: str) -> Statement:
        self._status[key] = status
        return edits.flagging(key, self.reader, status)

    def _commit(self, edit: Edit, *statements: Statement) -> None:
        self._index()
        self._save([edit], *statements)

    def _save(self, toggled: list[Edit], *statements: Statement) -> None:
        if self._revision is not None:
            self._revision += 1  # If another writes too, the stored one is higher still.
        try:
            self._database.save(*statements, edits.revising(self._slide))
        except UserError as error:
            if not isinstance(error, NotSavedError):
                self._revision = None
                self.sync()  # What will never be stored must not stay on show.
            raise
        finally:
            self.toggled.emit(toggled)
