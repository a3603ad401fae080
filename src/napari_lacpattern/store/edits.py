"""The edits of a slide. They are only ever appended or flagged."""

from __future__ import annotations

import json
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from napari_lacpattern.errors import legible
from napari_lacpattern.store import checksums
from napari_lacpattern.store.database import DamagedError, Database, Statement

Target = str
"""What an edit changes, such as `labels`, `tissue` or `model`."""

_NAMED = "named"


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

    def __post_init__(self) -> None:
        for name in ("author", "action"):  # An import's action holds its file's name.
            object.__setattr__(self, name, legible(getattr(self, name)))


def statuses(database: Database, slide: str, reader: str) -> dict[str, str]:
    """Those in a reader's history, by id, oldest first."""
    if not reader:
        sql = "SELECT id, status FROM edits WHERE slide = ? AND status != ? ORDER BY position"
        return dict(database.query(sql, slide, _NAMED))
    # Of two rows for an inherited edit, the reader's own comes last, and stands.
    sql = (
        "SELECT id, own.status FROM edits JOIN reader_edits AS own USING (id) WHERE slide = ?1 "
        "AND (reader = ?2 OR reader = '' AND NOT EXISTS (SELECT 1 FROM reader_slides "
        "WHERE slide = ?1 AND reader = ?2 AND NOT inherits)) ORDER BY position, reader"
    )
    return dict(database.query(sql, slide, reader))


def exist(database: Database, slide: str) -> bool:
    """Whether any reader has made one."""
    return bool(database.query("SELECT 1 FROM edits WHERE slide = ? LIMIT 1", slide))


def has_lesson_of_format_1(database: Database, slide: str) -> bool:
    """Those have no id."""
    sql = "SELECT 1 FROM edits WHERE slide = ? AND target = 'model' AND NOT instr(details, ?)"
    return bool(database.query(sql, slide, '"id":'))


def revision(database: Database, slide: str) -> int:
    rows = database.query("SELECT number FROM revisions WHERE slide = ?", slide)
    return int(rows[0][0]) if rows else 0


def revising(slide: str) -> Statement:
    """It goes with every change to a slide's edits."""
    sql = (
        "INSERT INTO revisions VALUES (?, 1) ON CONFLICT (slide) DO UPDATE SET number = number + 1"
    )
    return sql, (slide,)


def read(database: Database, key: str) -> Edit:
    """The message of a `DamagedError` is as much of the edit's name as is left."""
    try:
        ((author, action, time, *content, crc),) = database.query(
            "SELECT author, action, time, target, details, data, crc "
            "FROM edits LEFT JOIN checksums ON item = id WHERE id = ?",
            key,
        )
    except (DamagedError, ValueError) as error:
        raise DamagedError(key[:8]) from error
    if not (
        checksums.edit_decodes(*content) if crc is None else crc == checksums.checksum(*content)
    ):
        raise DamagedError(f"{action!r} by {author!r} at {time!r}")
    target, details, data = content
    return Edit(str(author), str(action), target, json.loads(details), data, time, key)


def adding(slide: str, reader: str, edit: Edit) -> list[Statement]:
    content = (edit.target, json.dumps(edit.details), edit.data)
    insert = (
        "INSERT INTO edits (id, slide, status, time, author, action, target, details, data) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
    )
    status = _NAMED if reader else "done"
    statements: list[Statement] = [
        (insert, (edit.id, slide, status, edit.time, edit.author, edit.action, *content)),
        (checksums.INSERT, (edit.id, checksums.checksum(*content))),
    ]
    return [*statements, flagging(edit.id, reader, "done")] if reader else statements


def deleting(key: str) -> list[Statement]:
    """Only for what follows from other edits, and can be worked out again."""
    return [
        ("DELETE FROM edits WHERE id = ?", (key,)),
        ("DELETE FROM reader_edits WHERE id = ?", (key,)),
        ("DELETE FROM checksums WHERE item = ?", (key,)),
    ]


def flagging(key: str, reader: str, status: str) -> Statement:
    if reader:
        return "INSERT OR REPLACE INTO reader_edits VALUES (?, ?, ?)", (key, reader, status)
    return "UPDATE edits SET status = ? WHERE id = ?", (status, key)
