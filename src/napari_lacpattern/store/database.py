"""The SQLite file of a workspace: everything that cannot be computed again."""

from __future__ import annotations

import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from napari_lacpattern.errors import UserError, legible, one_line
from napari_lacpattern.store.migrations import bring_up_to_date

Statement = tuple[str, tuple[object, ...]]

_NEVER_WRITABLE = (
    sqlite3.IntegrityError,
    sqlite3.DataError,
    sqlite3.ProgrammingError,
    sqlite3.InterfaceError,
    OverflowError,
)
"""The fault is in the values. A full, locked or read-only file raises other errors."""


class NotSavedError(UserError):
    """A change is held in memory, and will be written by the next `flush` that succeeds."""


class DamagedError(UserError):
    """Something stored is not as it was written. The rest may be whole."""


class Database:
    """It keeps SQLite's rollback journal, which unlike its log also works on a network share.

    A file name that is not Unicode is stored as its bytes, so read paths with `os.fsdecode`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.reader = ""
        """Whose work is read and written. The unnamed reader is the only one of format 1."""
        self._lock = threading.RLock()
        self._unsaved: list[tuple[Statement, ...]] = []
        try:
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._connection = sqlite3.connect(
                path, timeout=10, isolation_level=None, check_same_thread=False
            )
            # A damaged text must not fail the query that also fetches the rows around it.
            self._connection.text_factory = lambda stored: stored.decode(errors="replace")
            try:
                self.was_migrated = bring_up_to_date(self._connection, path)
            except BaseException:
                self._connection.close()
                raise
        except (OSError, sqlite3.Error) as error:
            raise UserError(f"{path}: cannot open the workspace: {one_line(error)}") from error
        self._version = self.query("PRAGMA data_version")

    @property
    def has_unsaved(self) -> bool:
        with self._lock:  # What another thread is saving at this moment does not count.
            return bool(self._unsaved)

    def has_changed_outside(self) -> bool:
        """Whether another window or command has saved something since this was last asked."""
        before, self._version = self._version, self.query("PRAGMA data_version")
        return before != self._version

    def query(self, sql: str, *parameters: object) -> list[Any]:
        try:
            with self._lock:
                return self._execute(sql, *parameters).fetchall()
        except sqlite3.Error as error:
            is_damage = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_CORRUPT
            kind = DamagedError if is_damage else UserError
            raise kind(f"{self.path}: cannot be read: {one_line(error)}") from error

    def save(self, *statements: Statement) -> None:
        """Write in one transaction. If that fails for now, the statements are kept for `flush`."""
        with self._lock:
            self._unsaved.append(statements)
            self.flush()

    def flush(self) -> None:
        """Write what is waiting, in order. What can never be written is refused, and let go."""
        refusal = None
        with self._lock:
            while self._unsaved:
                try:
                    with self._writing():
                        for sql, parameters in self._unsaved[0]:
                            self._execute(sql, *parameters)
                except _NEVER_WRITABLE as error:
                    refusal = error
                except sqlite3.Error as error:
                    raise NotSavedError(f"{self.path}: not saved: {one_line(error)}") from error
                del self._unsaved[0]
        if refusal:
            raise UserError(f"{self.path}: a change cannot be stored: {one_line(refusal)}")

    @contextmanager
    def transaction(self) -> Iterator[Callable[..., object]]:
        """Yield a function that writes. Nobody else writes meanwhile, so queries stay true.

        It is for what must not happen later, unseen, if it cannot happen now.
        """
        with self._lock:
            self.flush()
            try:
                with self._writing():
                    yield self._execute
            except (sqlite3.Error, OverflowError) as error:
                raise UserError(f"{self.path}: not saved: {one_line(error)}") from error

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield

    def _execute(self, sql: str, *parameters: object) -> sqlite3.Cursor:
        return self._connection.execute(sql, [_storable(value) for value in parameters])


def _storable(value: object) -> object:
    if isinstance(value, Path):
        value = str(value)
    return os.fsencode(value) if isinstance(value, str) and legible(value) != value else value
