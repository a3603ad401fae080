"""One history for every kind of edit, which survives a restart."""

from __future__ import annotations

import json
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from psygnal import Signal

from napari_lacpattern.review.database import Database, Statement

Target = Literal["labels", "tissue", "model"]


def now() -> datetime:
    return datetime.now(UTC).astimezone()


@dataclass(frozen=True, eq=False)
class Edit:
    """One gesture. What `details` and `data` hold is up to its target."""

    author: str
    action: str
    target: Target
    details: dict[str, Any]
    data: bytes
    time: str = field(default_factory=lambda: now().isoformat(timespec="seconds"))
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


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
        self._status: dict[str, str] = {}
        self.sync()
        self._own = list(self._status)

    @property
    def edits(self) -> list[Edit]:
        """The edits in force, oldest first."""
        return [self._edits[key] for key, status in self._status.copy().items() if status == "done"]

    @property
    def next_undo(self) -> Edit | None:
        return next(reversed(self._own_that_are("done")), None)

    @property
    def next_redo(self) -> Edit | None:
        return next(iter(self._own_that_are("undone")), None)

    def add(self, edit: Edit) -> None:
        self.sync()
        discards = [self._flag(old, "discarded") for old in self._own_that_are("undone")]
        self._edits[edit.id], self._status[edit.id] = edit, "done"
        self._own.append(edit.id)
        insert = (
            "INSERT INTO edits (id, slide, status, time, author, action, target, details, data) "
            "VALUES (?, ?, 'done', ?, ?, ?, ?, ?, ?)"
        )
        record = (edit.time, edit.author, edit.action, edit.target, json.dumps(edit.details))
        self._commit(edit, *discards, (insert, (edit.id, self._slide, *record, edit.data)))

    def undo(self) -> Edit | None:
        self.sync()
        if edit := self.next_undo:
            self._commit(edit, self._flag(edit, "undone"))
        return edit

    def redo(self) -> Edit | None:
        self.sync()
        if edit := self.next_redo:
            self._commit(edit, self._flag(edit, "done"))
        return edit

    def sync(self) -> None:
        """Take in what other windows and commands have done to this slide."""
        if self._database.has_unsaved:
            return
        sql = "SELECT id, status FROM edits WHERE slide = ? ORDER BY position"
        stored = dict(self._database.query(sql, self._slide))
        if list(stored.items()) == list(self._status.items()):
            return
        for key in stored.keys() - self._edits.keys():
            ((author, action, target, details, data, time),) = self._database.query(
                "SELECT author, action, target, details, data, time FROM edits WHERE id = ?", key
            )
            self._edits[key] = Edit(author, action, target, json.loads(details), data, time, key)
        before, self._status = self._status, stored
        self.toggled.emit([self._edits[key] for key in stored if stored[key] != before.get(key)])

    def _own_that_are(self, status: str) -> list[Edit]:
        return [self._edits[key] for key in self._own if self._status.get(key) == status]

    def _flag(self, edit: Edit, status: str) -> Statement:
        self._status[edit.id] = status
        return "UPDATE edits SET status = ? WHERE id = ?", (status, edit.id)

    def _commit(self, edit: Edit, *statements: Statement) -> None:
        try:
            self._database.save(*statements)
        finally:
            self.toggled.emit([edit])
