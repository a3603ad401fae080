"""Cases, and the slides in them."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from napari_lacpattern.store.database import Database, Statement
from napari_lacpattern.store.edits import now


class Entry(NamedTuple):
    key: str
    added: Path
    included: bool
    last_seen: Path
    is_displaced: bool
    """Another slide has been seen where this one was added."""


def ids(database: Database) -> list[str]:
    """Newest first."""
    return [key for (key,) in database.query("SELECT id FROM cases ORDER BY changed DESC")]


def named(database: Database, name: str) -> list[str]:
    sql = "SELECT id FROM cases WHERE name = ?1 OR substr(id, 1, 8) = ?1 OR id = ?1"
    return [key for (key,) in database.query(sql, name)]


def holding(database: Database, slide: str) -> dict[str, str]:
    """Their names by id. The last is the one that was changed last."""
    sql = "SELECT id, name FROM cases JOIN case_slides ON id = case_id WHERE slide = ?"
    return dict(database.query(f"{sql} ORDER BY changed", slide))


def read(database: Database, case_id: str) -> tuple[str, str] | None:
    """The name, and the findings as JSON."""
    rows = database.query("SELECT name, findings FROM cases WHERE id = ?", case_id)
    return rows[0] if rows else None


def entries(database: Database, case_id: str) -> list[Entry]:
    rows = database.query(
        "SELECT slide, entry.path, included, ifnull(seen.path, entry.path), EXISTS "
        "(SELECT 1 FROM slides WHERE path = entry.path AND ifnull(same_as, fingerprint) != slide) "
        "FROM case_slides AS entry LEFT JOIN slides AS seen ON slide = seen.fingerprint "
        "WHERE case_id = ? ORDER BY entry.rowid",
        case_id,
    )
    decode = os.fsdecode
    return [
        Entry(decode(key), Path(decode(added)), bool(included), Path(decode(seen)), bool(displaced))
        for key, added, included, seen, displaced in rows
    ]


def saving(
    case_id: str, name: str, findings: str | None, slides: Iterable[tuple[str, Path, bool]]
) -> list[Statement]:
    """With no `findings`, the stored ones stay. Slides that are not given stay too."""
    case = (
        "INSERT OR REPLACE INTO cases "
        "VALUES (?1, ?2, ifnull(?3, (SELECT findings FROM cases WHERE id = ?1)), ?4)"
    )
    entry = (
        "INSERT INTO case_slides VALUES (?, ?, ?, ?) ON CONFLICT (case_id, slide) "
        "DO UPDATE SET path = excluded.path, included = excluded.included"
    )
    return [
        (case, (case_id, name, findings, now().timestamp())),
        *[(entry, (case_id, *slide)) for slide in slides],
    ]


def removing(case_id: str, slide: str) -> Statement:
    return "DELETE FROM case_slides WHERE case_id = ? AND slide = ?", (case_id, slide)
