"""Signed reports. They are only ever appended."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from napari_lacpattern.store import cases, checksums, edits
from napari_lacpattern.store.database import DamagedError, Database, Statement


def count(database: Database, case_id: str) -> int:
    return int(database.query("SELECT count(*) FROM sign_offs WHERE case_id = ?", case_id)[0][0])


def report(database: Database, case_id: str, version: int) -> str:
    text = _column(database, "report", case_id, version)
    item = checksums.sign_off_item(case_id, version)
    stored = database.query("SELECT crc FROM checksums WHERE item = ?", item)
    if stored and stored != [(checksums.checksum(text),)]:
        raise DamagedError("its checksum is wrong")
    return str(text)


def archive(database: Database, case_id: str, version: int) -> bytes:
    return bytes(_column(database, "CAST(archive AS BLOB)", case_id, version))


def basis(database: Database, case_id: str, slides: Iterable[str]) -> object:
    """All that is stored and that a report rests on. It is only for comparing."""
    sql = "SELECT fingerprint, mpp, model, tissue FROM slides WHERE fingerprint = ?1 OR path = ?1"
    records = [row for slide in slides for row in database.query(sql, slide)]
    return (
        cases.read(database, case_id),
        [(entry.key, entry.included) for entry in cases.entries(database, case_id)],
        count(database, case_id),
        [(record, edits.statuses(database, record[0])) for record in records],
    )


def add(
    database: Database,
    row: tuple[str, int, str, bytes],
    case: Iterable[Statement],
    provided: Callable[[], bool],
) -> bool:
    """Save a case and its sign-off now or never, and only if `provided` holds at that moment."""
    case_id, version, text, _ = row
    with database.transaction() as write:
        if not provided():
            return False
        for sql, parameters in case:
            write(sql, *parameters)
        write("INSERT INTO sign_offs VALUES (?, ?, ?, ?)", *row)
        write(checksums.INSERT, checksums.sign_off_item(case_id, version), checksums.checksum(text))
    return True


def _column(database: Database, column: str, case_id: str, version: int) -> Any:
    sql = f"SELECT {column} FROM sign_offs WHERE case_id = ? AND version = ?"
    for (value,) in database.query(sql, case_id, version):
        return value
    raise DamagedError("its row is lost")
