"""The slides that a workspace knows.

A slide's key never changes, because caches, signed reports, data sets and model cards hold it. It
is the slide's identity or, for one from format 1, the fingerprint that its file had then. Such a
record is *unclaimed* until its slide is next opened.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from napari_lacpattern.store import edits
from napari_lacpattern.store.database import Database, Statement

_UNCLAIMED = "identity IS NULL AND same_as IS NULL"


class SlideRecord(NamedTuple):
    """`mpp` and `model` are the reader's own or, until they have one, the unnamed reader's."""

    key: str
    path: Path
    mpp: float | None
    model: str | None
    tissue: int


def with_key(database: Database, key: str) -> SlideRecord | None:
    """The record of this key, or the one into which that was merged."""
    condition = (
        "fingerprint = (SELECT ifnull(same_as, fingerprint) FROM slides WHERE fingerprint = ?)"
    )
    return next(iter(_where(database, condition, key)), None)


def with_identity(database: Database, identity: str) -> SlideRecord | None:
    return next(iter(_where(database, "identity = ?", identity)), None)


def unclaimed(database: Database, key: str) -> SlideRecord | None:
    return next(iter(_where(database, f"fingerprint = ? AND {_UNCLAIMED}", key)), None)


def unclaimed_at(database: Database, path: Path) -> list[SlideRecord]:
    return _where(database, f"path = ? AND {_UNCLAIMED}", path)


def any_unclaimed(database: Database) -> bool:
    return bool(database.query(f"SELECT 1 FROM slides WHERE {_UNCLAIMED} LIMIT 1"))


def with_corrections(database: Database) -> list[SlideRecord]:
    sql = "SELECT id FROM edits WHERE target = 'labels'"
    painted = {key for (key,) in database.query(sql)}
    return [
        record
        for record in _where(database, "fingerprint IN (SELECT slide FROM edits) ORDER BY path")
        if any(
            status == "done" and key in painted
            for key, status in edits.statuses(database, record.key, database.reader).items()
        )
    ]


def identity_of(database: Database, key: str) -> str | None:
    rows = database.query("SELECT identity FROM slides WHERE fingerprint = ?", key)
    return rows[0][0] if rows else None


def with_tissue(database: Database, version: int) -> set[str]:
    return {record.key for record in _where(database, "tissue = ?", version)}


def aliases(database: Database, name: str) -> set[str]:
    """Every key and identity of the slide that has this one."""
    rows = database.query(
        "SELECT fingerprint, identity FROM slides WHERE ifnull(same_as, fingerprint) IN "
        "(SELECT ifnull(same_as, fingerprint) FROM slides WHERE ? IN (fingerprint, identity))",
        name,
    )
    return {name, *(each for row in rows for each in row if each)}


def note(
    database: Database, identity: str, path: Path, tissue: int, earlier: Iterable[str]
) -> SlideRecord:
    """Record where a slide is, and give it the unclaimed records `earlier`."""
    with database.transaction() as write:
        for key in earlier:
            if unclaimed(database, key) is None:
                continue  # Another process was quicker.
            if known := with_identity(database, identity):
                _merge(database, write, key, known.key)
            else:
                write("UPDATE slides SET identity = ? WHERE fingerprint = ?", identity, key)
        insert = "INSERT OR IGNORE INTO slides (fingerprint, identity, path, tissue)"
        write(f"{insert} VALUES (?1, ?1, ?2, ?3)", identity, path, tissue)
        write("UPDATE slides SET path = ? WHERE identity = ?", path, identity)
        return _where(database, "identity = ?", identity)[0]


def pin(database: Database, key: str) -> None:
    """Make the pixel size and the model that a named reader now sees their own."""
    is_pinned = (
        "SELECT 1 FROM reader_slides AS own JOIN slides ON slide = fingerprint "
        "WHERE slide = ? AND reader = ? AND (own.model NOTNULL OR slides.model ISNULL)"
    )
    if database.reader and not database.query(is_pinned, key, database.reader):
        database.save(pinning(key, database.reader))


def pinning(key: str, reader: str, *, even_none: bool = False) -> Statement:
    sql = (
        "INSERT INTO reader_slides (slide, reader, mpp, model) "
        "SELECT ?1, ?2, mpp, ifnull(model, ?3) FROM slides WHERE fingerprint = ?1 "
        "ON CONFLICT (slide, reader) DO UPDATE SET model = ifnull(model, excluded.model)"
    )
    return sql, (key, reader, "" if even_none else None)


def shared_mpp(database: Database, key: str) -> float | None:
    return next((x.mpp for x in _where(database, "fingerprint = ?", key, reader="")), None)


def set_mpp(database: Database, key: str, mpp: float | None, *, is_missing: bool = False) -> None:
    """The first size for a file whose own `is_missing` is everyone's: nobody had numbers yet."""
    with database.transaction() as write:
        if reader := database.reader:
            sql, parameters = pinning(key, reader)
            write(sql, *parameters)
            write(
                "UPDATE reader_slides SET mpp = ? WHERE slide = ? AND reader = ?", mpp, key, reader
            )
        if not reader or (is_missing and shared_mpp(database, key) is None):
            write("UPDATE slides SET mpp = ? WHERE fingerprint = ?", mpp, key)


def set_model(database: Database, key: str, model: str | None) -> None:
    """The first model of a slide is everyone's, unless the unnamed reader works without one."""
    shared = "UPDATE slides SET model = ?1 WHERE fingerprint = ?2"
    if not (reader := database.reader):
        return database.save((shared, (model, key)))
    own = "UPDATE reader_slides SET model = ? WHERE slide = ? AND reader = ?"
    is_taught = "SELECT 1 FROM edits WHERE slide = ?2 AND status = 'done' AND target = 'model'"
    return database.save(
        pinning(key, reader),
        (own, (model or "", key, reader)),
        (f"{shared} AND model ISNULL AND NOT EXISTS ({is_taught})", (model, key)),
    )


def _merge(database: Database, write: Callable[..., object], old: str, key: str) -> None:
    """Edits keep their order in time. The settings are those that a review was made with."""
    is_reviewed = database.query(
        "SELECT 1 FROM edits WHERE slide = ?1 UNION ALL "
        "SELECT 1 FROM case_slides JOIN sign_offs USING (case_id) WHERE slide = ?1 LIMIT 1",
        key,
    )
    kept, merged = (_where(database, "fingerprint = ?", x, reader="")[0] for x in (key, old))
    # The migration gave the first tissue mask to just those that had edits or sign-offs.
    if merged.tissue == 1 and kept.tissue != 1 and not is_reviewed:
        kept, merged = merged, kept
    write(
        "UPDATE slides SET tissue = ?, mpp = ?, model = ? WHERE fingerprint = ?",
        *(kept.tissue, kept.mpp or merged.mpp, kept.model or merged.model, key),
    )
    write("UPDATE slides SET same_as = ? WHERE fingerprint = ?", key, old)
    write("UPDATE edits SET slide = ? WHERE slide = ?", key, old)
    write(
        "UPDATE case_slides SET included = 1 WHERE slide = ? AND case_id IN "
        "(SELECT case_id FROM case_slides WHERE slide = ? AND included)",
        *(key, old),
    )
    write("UPDATE OR IGNORE case_slides SET slide = ? WHERE slide = ?", key, old)
    write("DELETE FROM case_slides WHERE slide = ?", old)
    for table in ("reader_slides", "reader_inclusions", "visits"):
        write(f"UPDATE OR IGNORE {table} SET slide = ? WHERE slide = ?", key, old)
    for sql, parameters in map(edits.revising, (key, old)):
        write(sql, *parameters)


def _where(
    database: Database, condition: str, *parameters: object, reader: str | None = None
) -> list[SlideRecord]:
    sql = (
        "SELECT fingerprint, path, CASE WHEN slide ISNULL THEN slides.mpp ELSE own.mpp END, "
        "nullif(ifnull(own.model, slides.model), ''), tissue FROM slides "
        f"LEFT JOIN reader_slides AS own ON slide = fingerprint AND reader = ? WHERE {condition}"
    )
    rows = database.query(sql, database.reader if reader is None else reader, *parameters)
    return [SlideRecord(key, Path(os.fsdecode(path)), *rest) for key, path, *rest in rows]
