"""Where each reader left a slide, and what of it they have had on screen."""

from __future__ import annotations

from napari_lacpattern.store.database import Database


def read(database: Database, slide: str, reader: str) -> tuple[str, bytes] | None:
    sql = "SELECT view, seen FROM visits WHERE slide = ? AND reader = ?"
    return next(iter(database.query(sql, slide, reader)), None)


def write(database: Database, slide: str, reader: str, view: str, seen: bytes) -> None:
    """If it cannot be written now, it does not wait among the unsaved corrections."""
    with database.transaction() as execute:
        execute("INSERT OR REPLACE INTO visits VALUES (?, ?, ?, ?)", slide, reader, view, seen)
