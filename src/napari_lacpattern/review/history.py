"""One history for every kind of edit, which survives a restart."""

from __future__ import annotations

import dataclasses

from psygnal import Signal

from napari_lacpattern.errors import UserError
from napari_lacpattern.store import edits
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

    def __init__(self, database: Database, slide: str) -> None:
        self._database, self._slide = database, slide
        self._edits: dict[str, Edit] = {}
        self._damaged: dict[str, str] = {}
        self._status: dict[str, str] = {}
        self.sync()
        self._own = [key for key in self._status if self._is_a_step(key)]

    @property
    def edits(self) -> list[Edit]:
        """The edits in force, oldest first."""
        done = [key for key, status in self._status.copy().items() if status == "done"]
        return [self._edits[key] for key in done if key not in self._damaged]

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
        return next(reversed(self._own_that_are("done")), None)

    @property
    def next_redo(self) -> Edit | None:
        return next(iter(self._own_that_are("undone")), None)

    def add(self, edit: Edit) -> None:
        self.sync()
        discards = [self._flag(old.id, "discarded") for old in self._own_that_are("undone")]
        self._edits[edit.id], self._status[edit.id] = edit, "done"
        self._own.append(edit.id)
        self._commit(edit, *discards, *edits.adding(self._slide, edit))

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
            statements += edits.adding(self._slide, edit)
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
            self._database.save(*[self._flag(key, "discarded") for key in damaged])

    def sync(self) -> None:
        """Take in what other windows and commands have done to this slide."""
        if self._database.has_unsaved:
            return
        stored = edits.statuses(self._database, self._slide)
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
        changed = [key for key in stored | before if stored.get(key) != before.get(key)]
        self.toggled.emit([self._edits[key] for key in changed if key in self._edits])

    def _is_a_step(self, key: str) -> bool:
        return key in self._edits and not self._edits[key].details.get("automatic")

    def _own_that_are(self, status: str) -> list[Edit]:
        return [self._edits[key] for key in self._own if self._status.get(key) == status]

    def _flag(self, key: str, status: str) -> Statement:
        self._status[key] = status
        return edits.flagging(key, status)

    def _commit(self, edit: Edit, *statements: Statement) -> None:
        try:
            self._database.save(*statements)
        except UserError as error:
            if not isinstance(error, NotSavedError):
                self.sync()  # What will never be stored must not stay on show.
            raise
        finally:
            self.toggled.emit([edit])
