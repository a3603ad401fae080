"""The SQLite file of a workspace: everything that cannot be computed again."""

from __future__ import annotations

import sqlite3
import threading
from importlib.resources import files
from pathlib import Path
from typing import Any

from napari_lacpattern.errors import UserError, one_line

FORMAT = 1

Statement = tuple[str, tuple[object, ...]]


class NotSavedError(UserError):
    """A change is held in memory, and will be written by the next `flush` that succeeds."""


class Database:
    """It keeps SQLite's rollback journal, which unlike its log also works on a network share."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._unsaved: list[Statement] = []
        try:
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._connection = sqlite3.connect(path, timeout=10, check_same_thread=False)
            (version,) = self._connection.execute("PRAGMA user_version").fetchone()
            if version == 0:
                schema = files(__package__).joinpath("schema.sql").read_text(encoding="utf-8")
                self._connection.executescript(
                    f"BEGIN IMMEDIATE; {schema} PRAGMA user_version = {FORMAT}; COMMIT;"
                )
        except (OSError, sqlite3.Error) as error:
            raise UserError(f"{path}: cannot open the workspace: {one_line(error)}") from error
        if version > FORMAT:
            self._connection.close()
            raise UserError(f"{path}: made by a newer napari-lacpattern; upgrade to open it")

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    @property
    def outside_changes(self) -> int:
        """A number that changes whenever another window or command saves something."""
        return int(self.query("PRAGMA data_version")[0][0])

    def query(self, sql: str, *parameters: object) -> list[Any]:
        try:
            with self._lock:
                return self._connection.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise UserError(f"{self.path}: cannot be read: {one_line(error)}") from error

    def save(self, *statements: Statement) -> None:
        """Write in one transaction. If that fails, the statements are kept for `flush`."""
        with self._lock:
            self._unsaved += statements
            self.flush()

    def save_or_forget(self, *statements: Statement) -> None:
        """For what must not happen later, unseen, if it cannot happen now: a sign-off."""
        with self._lock:
            self.flush()
            try:
                self.save(*statements)
            except NotSavedError as error:
                self._unsaved.clear()
                raise UserError(str(error)) from error

    def flush(self) -> None:
        with self._lock:
            try:
                with self._connection:
                    for statement in self._unsaved:
                        self._connection.execute(*statement)
            except sqlite3.Error as error:
                raise NotSavedError(f"{self.path}: not saved: {one_line(error)}") from error
            self._unsaved.clear()

    def close(self) -> None:
        with self._lock:
            self._connection.close()
