"""Cases, and the slides in them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from napari_lacpattern.store import reads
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


class Stored(NamedTuple):
    name: str
    findings: str
    """As JSON."""
    is_own: bool
    """False if the reader has none yet, and these are the unnamed reader's."""


def read(database: Database, case_id: str) -> Stored | None:
    rows = database.query(
        "SELECT name, cases.findings, ifnull(own.findings, "
        "CASE WHEN ifnull(own.inherits, 1) THEN earlier.findings END) FROM cases "
        "LEFT JOIN reads AS own ON own.case_id = id AND own.reader = ? "
        "LEFT JOIN reads AS earlier ON earlier.case_id = id AND earlier.reader = '' WHERE id = ?",
        *(database.reader, case_id),
    )
    for name, unnamed, own in rows:
        if database.reader and own is not None:
            return Stored(name, own, True)
        return Stored(name, unnamed, not database.reader)
    return None


def entries(database: Database, case_id: str) -> list[Entry]:
    rows = database.query(
        "SELECT entry.slide, entry.path, ifnull(own.included, entry.included), "
        "ifnull(seen.path, entry.path), EXISTS (SELECT 1 FROM slides "
        "WHERE path = entry.path AND ifnull(same_as, fingerprint) != entry.slide) "
        "FROM case_slides AS entry LEFT JOIN slides AS seen ON entry.slide = seen.fingerprint "
        "LEFT JOIN reader_inclusions AS own "
        "ON (own.case_id, own.slide, reader) = (entry.case_id, entry.slide, ?) "
        "WHERE entry.case_id = ? ORDER BY entry.rowid",
        *(database.reader, case_id),
    )
    decode = os.fsdecode
    return [
        Entry(decode(key), Path(decode(added)), bool(included), Path(decode(seen)), bool(displaced))
        for key, added, included, seen, displaced in rows
    ]


def saving(
    case_id: str,
    reader: str,
    name: str,
    findings: str | None,
    slides: Sequence[tuple[str, Path, bool]],
) -> list[Statement]:
    """With no `findings`, the stored ones stay. Slides that are not given stay too."""
    case = (
        "INSERT OR REPLACE INTO cases "
        "VALUES (?1, ?2, coalesce(?3, (SELECT findings FROM cases WHERE id = ?1), '{}'), ?4)"
    )
    entry = (
        "INSERT INTO case_slides VALUES (?1, ?2, ?3, ifnull(?4, 1)) ON CONFLICT (case_id, slide) "
        "DO UPDATE SET path = ?3, included = ifnull(?4, included)"
    )
    statements: list[Statement] = [
        (case, (case_id, name, None if reader else findings, now().timestamp())),
        *[(entry, (case_id, key, path, None if reader else on)) for key, path, on in slides],
    ]
    if reader:
        own = "INSERT OR REPLACE INTO reader_inclusions VALUES (?, ?, ?, ?)"
        statements += [(own, (case_id, key, reader, on)) for key, _, on in slides]
    if reader and findings is not None:
        statements.append(reads.stating(case_id, reader, findings))
    return statements


def moving(slide: str, path: Path) -> Statement:
    return "UPDATE case_slides SET path = ? WHERE slide = ?", (path, slide)


def removing(case_id: str, slide: str) -> Statement:
    return "DELETE FROM case_slides WHERE case_id = ? AND slide = ?", (case_id, slide)
