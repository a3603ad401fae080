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

from napari_lacpattern.store.database import Database

_UNCLAIMED = "identity IS NULL AND same_as IS NULL"


class SlideRecord(NamedTuple):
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
    edited = "SELECT slide FROM edits WHERE status = 'done' AND target = 'labels'"
    return _where(database, f"fingerprint IN ({edited}) ORDER BY path")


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


def set_mpp(database: Database, key: str, mpp: float | None) -> None:
    with database.transaction() as write:
        write("UPDATE slides SET mpp = ? WHERE fingerprint = ?", mpp, key)


def set_model(database: Database, key: str, model: str | None) -> None:
    database.save(("UPDATE slides SET model = ? WHERE fingerprint = ?", (model, key)))


def _merge(database: Database, write: Callable[..., object], old: str, key: str) -> None:
    """Edits keep their order in time. The settings are those that a review was made with."""
    is_reviewed = database.query(
        "SELECT 1 FROM edits WHERE slide = ?1 UNION ALL "
        "SELECT 1 FROM case_slides JOIN sign_offs USING (case_id) WHERE slide = ?1 LIMIT 1",
        key,
    )
    kept, merged = (_where(database, "fingerprint = ?", each)[0] for each in (key, old))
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


def _where(database: Database, condition: str, *parameters: object) -> list[SlideRecord]:
    sql = f"SELECT fingerprint, path, mpp, model, tissue FROM slides WHERE {condition}"
    return [
        SlideRecord(key, Path(os.fsdecode(path)), *rest)
        for key, path, *rest in database.query(sql, *parameters)
    ]
