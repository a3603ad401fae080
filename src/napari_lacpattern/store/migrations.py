"""Making a new database, and bringing an older one to the present format."""

from __future__ import annotations

import contextlib
import re
import sqlite3
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from napari_lacpattern.errors import UserError
from napari_lacpattern.files import replacing
from napari_lacpattern.store import checksums

FORMAT = 2


def bring_up_to_date(connection: sqlite3.Connection, path: Path) -> bool:
    """Returns whether it migrated. That is one transaction, so a crash changes nothing."""
    if _format_of(connection, path) == 0:
        connection.executescript(
            f"BEGIN IMMEDIATE; {_schema()} PRAGMA user_version = {FORMAT}; COMMIT;"
        )
    if _format_of(connection, path) == FORMAT:
        return False
    with connection, contextlib.closing(sqlite3.connect(path)) as before:
        connection.execute("BEGIN IMMEDIATE")
        if (found := _format_of(connection, path)) == FORMAT:
            return False  # Another process was quicker.
        with (
            replacing(path.with_stem(f"{path.stem}-format-{found}")) as scratch,
            contextlib.closing(sqlite3.connect(scratch)) as backup,
        ):
            before.backup(backup)
        before.text_factory = connection.text_factory
        _from_1_to_2(before, connection)
        connection.execute(f"PRAGMA user_version = {FORMAT}")
    return True


def _schema() -> str:
    return files(__package__).joinpath("schema.sql").read_text(encoding="utf-8")


def _add_missing(connection: sqlite3.Connection) -> None:
    """Run the schema's statements one by one, as `executescript` would end the transaction."""
    statement = ""
    for line in _schema().splitlines(keepends=True):
        if sqlite3.complete_statement(statement := statement + line):
            connection.execute(statement)
            statement = ""


def _format_of(connection: sqlite3.Connection, path: Path) -> int:
    (found,) = connection.execute("PRAGMA user_version").fetchone()
    if found > FORMAT:
        raise UserError(f"{path}: made by a newer napari-lacpattern; upgrade to open it")
    return int(found)


def _from_1_to_2(before: sqlite3.Connection, connection: sqlite3.Connection) -> None:
    """Slides get their identity later, each when it is next opened.

    Rows are read first, and by another connection: one that meets a damaged page cannot write.
    """
    sums = [*_edit_checksums(before)]
    reviewed = {slide for (slide,) in before.execute("SELECT DISTINCT slide FROM edits")}
    statuses = before.execute("SELECT id, status FROM edits INDEXED BY edits_by_slide").fetchall()
    findings = before.execute("SELECT id, findings FROM cases").fetchall()
    signed = before.execute("SELECT case_id, version FROM sign_offs ORDER BY 1, 2").fetchall()
    grades = {}
    for case_id, version in signed:
        with contextlib.suppress(sqlite3.DatabaseError):
            sql = "SELECT report FROM sign_offs WHERE case_id = ? AND version = ?"
            ((report,),) = before.execute(sql, (case_id, version)).fetchall()
            reviewed.update(re.findall(r'"fingerprint":"(\w+)"', str(report)))
            grade = re.search(r'"grade":(\d)', str(report))
            grades[case_id] = grade and int(grade[1])
            sums.append((checksums.sign_off_item(case_id, version), checksums.checksum(report)))
    for sql in (
        "ALTER TABLE slides ADD COLUMN tissue INTEGER NOT NULL DEFAULT 2",
        "ALTER TABLE slides ADD COLUMN identity TEXT",
        "ALTER TABLE slides ADD COLUMN same_as TEXT REFERENCES slides",
    ):
        connection.execute(sql)
    _add_missing(connection)
    connection.executemany("UPDATE slides SET tissue = 1 WHERE fingerprint = ?", zip(reviewed))
    connection.executemany("INSERT INTO reader_edits VALUES (?, '', ?)", statuses)
    connection.executemany("INSERT INTO reader_sign_offs VALUES (?, ?, '')", signed)
    connection.executemany(
        "INSERT INTO reads (case_id, reader, findings, state, grade) VALUES (?, '', ?, ?, ?)",
        [
            (*row, "signed" if row[0] in grades else "in review", grades.get(row[0]))
            for row in findings
        ],
    )
    connection.executemany(checksums.INSERT, sums)


def _edit_checksums(before: sqlite3.Connection) -> Iterator[tuple[str, int]]:
    """An edit that is damaged already gets none."""
    sql = "SELECT target, details, data FROM edits WHERE id = ?"
    for (key,) in before.execute("SELECT id FROM edits").fetchall():
        with contextlib.suppress(sqlite3.DatabaseError):
            for content in before.execute(sql, (key,)).fetchall():
                if checksums.edit_decodes(*content):
                    yield key, checksums.checksum(*content)
