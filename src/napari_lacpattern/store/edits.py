"""The edits of a slide. They are only ever appended or flagged."""

from __future__ import annotations

import json
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from napari_lacpattern.errors import legible
from napari_lacpattern.store import checksums
from napari_lacpattern.store.database import DamagedError, Database, Statement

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

    def __post_init__(self) -> None:
        for name in ("author", "action"):  # An import's action holds its file's name.
            object.__setattr__(self, name, legible(getattr(self, name)))


def statuses(database: Database, slide: str) -> dict[str, str]:
    """By id, oldest first."""
    sql = "SELECT id, status FROM edits WHERE slide = ? ORDER BY position"
    return dict(database.query(sql, slide))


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


def adding(slide: str, edit: Edit) -> list[Statement]:
    content = (edit.target, json.dumps(edit.details), edit.data)
    insert = (
        "INSERT INTO edits (id, slide, status, time, author, action, target, details, data) "
        "VALUES (?, ?, 'done', ?, ?, ?, ?, ?, ?)"
    )
    return [
        (insert, (edit.id, slide, edit.time, edit.author, edit.action, *content)),
        (checksums.INSERT, (edit.id, checksums.checksum(*content))),
    ]


def deleting(key: str) -> list[Statement]:
    """Only for what follows from other edits, and can be worked out again."""
    return [
        ("DELETE FROM edits WHERE id = ?", (key,)),
        ("DELETE FROM checksums WHERE item = ?", (key,)),
    ]


def flagging(key: str, status: str) -> Statement:
    return "UPDATE edits SET status = ? WHERE id = ?", (status, key)
