"""Signed reports. They are only ever appended."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from napari_lacpattern.store import cases, checksums, edits, slides, spot_checks
from napari_lacpattern.store.database import DamagedError, Database, Statement


def numbers(database: Database, case_id: str) -> list[int]:
    """The rows of the reader's versions, oldest first. Rows count through all readers."""
    rows = database.query(
        "SELECT version FROM sign_offs LEFT JOIN reader_sign_offs USING (case_id, version) "
        "WHERE case_id = ?1 AND (ifnull(reader, '') = ?2 OR reader = '' AND NOT EXISTS "
        "(SELECT 1 FROM reads WHERE case_id = ?1 AND reader = ?2 AND NOT inherits)) "
        "ORDER BY version",
        *(case_id, database.reader),
    )
    return [number for (number,) in rows]


def count(database: Database, case_id: str) -> int:
    return len(numbers(database, case_id))


def report(database: Database, case_id: str, version: int) -> str:
    return report_in_row(database, case_id, numbers(database, case_id)[version - 1])


def report_in_row(database: Database, case_id: str, number: int) -> str:
    text = _column(database, "report", case_id, number)
    item = checksums.sign_off_item(case_id, number)
    stored = database.query("SELECT crc FROM checksums WHERE item = ?", item)
    if stored and stored != [(checksums.checksum(text),)]:
        raise DamagedError("its checksum is wrong")
    return str(text)


def archive(database: Database, case_id: str, version: int) -> bytes:
    return archive_in_row(database, case_id, numbers(database, case_id)[version - 1])


def archive_in_row(database: Database, case_id: str, number: int) -> bytes:
    return bytes(_column(database, "CAST(archive AS BLOB)", case_id, number))


def basis(database: Database, case_id: str, keys: Iterable[str]) -> object:
    """All that is stored and that a report rests on. It is only for comparing."""
    sql = "SELECT fingerprint FROM slides WHERE fingerprint = ?1 OR path = ?1"
    found = [slides.with_key(database, x) for key in keys for (x,) in database.query(sql, key)]
    records = [(each.key, each.mpp, each.model, each.tissue) for each in found if each]
    return (
        cases.read(database, case_id),
        [(entry.key, entry.included) for entry in cases.entries(database, case_id)],
        count(database, case_id),
        [(record, edits.statuses(database, record[0], database.reader)) for record in records],
        spot_checks.answers_on(database, [record[0] for record in records]),
    )


def add(
    database: Database,
    row: tuple[str, str, bytes],
    case: Iterable[Statement],
    provided: Callable[[], bool],
) -> bool:
    """Save a case and its sign-off now or never, and only if `provided` holds at that moment."""
    with database.transaction() as write:
        if not provided():
            return False
        for sql, parameters in [*case, *adding(database, database.reader, *row)]:
            write(sql, *parameters)
    return True


def adding(
    database: Database, reader: str | None, case_id: str, text: str, archive: bytes
) -> list[Statement]:
    """Within a transaction. With the `reader` None, it is format 1's work, which all inherit."""
    sql = "SELECT ifnull(max(version), 0) + 1 FROM sign_offs WHERE case_id = ?"
    ((number,),) = database.query(sql, case_id)
    statements: list[Statement] = [
        ("INSERT INTO sign_offs VALUES (?, ?, ?, ?)", (case_id, number, text, archive)),
        (checksums.INSERT, (checksums.sign_off_item(case_id, number), checksums.checksum(text))),
    ]
    if reader != "":
        own = "INSERT INTO reader_sign_offs VALUES (?, ?, ?)"
        statements.append((own, (case_id, number, reader or "")))
    return statements


def _column(database: Database, column: str, case_id: str, version: int) -> Any:
    sql = f"SELECT {column} FROM sign_offs WHERE case_id = ? AND version = ?"
    for (value,) in database.query(sql, case_id, version):
        return value
    raise DamagedError("its row is lost")
