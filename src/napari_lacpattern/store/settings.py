"""What the window remembers from one day to the next."""

from __future__ import annotations

import os

from napari_lacpattern.store.database import Database


def read(database: Database, name: str) -> str | None:
    rows = database.query("SELECT value FROM settings WHERE name = ?", name)
    return os.fsdecode(rows[0][0]) if rows else None


def write(database: Database, name: str, value: str) -> None:
    database.save(("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, value)))
