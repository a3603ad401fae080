"""Each reader's read of a case: whether it is blind, and how it was last known to stand."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from napari_lacpattern.store import edits
from napari_lacpattern.store.database import Database, Statement

Blindness = Literal["readers", "model"]


class Standing(NamedTuple):
    case_id: str
    reader: str
    state: str | None
    grade: int | None
    changed: float | None
    has_findings: bool
    inherits: bool
    blind: Blindness | None


def names(database: Database) -> list[str]:
    sql = "SELECT reader FROM reads UNION SELECT reader FROM reader_slides"
    return [name for (name,) in database.query(sql) if name]


def who_worked(database: Database, case_id: str) -> list[str]:
    """Those with edits, findings or a sign-off. The unnamed reader also states mere facts."""
    of_case = "slide IN (SELECT slide FROM case_slides WHERE case_id = ?1)"
    rows = database.query(
        f"SELECT '' FROM edits WHERE {of_case} AND status = 'done' "
        "UNION SELECT '' FROM cases WHERE id = ?1 AND instr(findings, '\"percent\":{') "
        "UNION SELECT reader FROM edits JOIN reader_edits AS own USING (id) "
        f"WHERE {of_case} AND own.status = 'done' AND reader != '' "
        "UNION SELECT reader FROM reads WHERE case_id = ?1 AND findings NOTNULL AND reader != '' "
        "UNION SELECT ifnull(reader, '') FROM sign_offs "
        "LEFT JOIN reader_sign_offs USING (case_id, version) WHERE case_id = ?1",
        case_id,
    )
    return [name for (name,) in rows]


def blindness(database: Database, case_id: str) -> Blindness | None:
    sql = (
        "SELECT blind FROM reads WHERE case_id = ?1 AND reader = ?2 AND NOT EXISTS "
        "(SELECT 1 FROM reader_sign_offs WHERE case_id = ?1 AND reader = ?2)"
    )
    rows = database.query(sql, case_id, database.reader)
    found: Blindness | None = rows[0][0] if rows else None
    return found


def is_model_hidden(database: Database, slide: str) -> bool:
    sql = "SELECT case_id FROM case_slides WHERE slide = ?"
    return any(blindness(database, key) == "model" for (key,) in database.query(sql, slide))


def starting_afresh(
    case_id: str, reader: str, slides: Iterable[str], blind: Blindness | None
) -> list[Statement]:
    """A read that inherits nothing from format 1."""
    read = (
        "INSERT INTO reads (case_id, reader, inherits, blind) VALUES (?1, ?2, 0, ?3) "
        "ON CONFLICT (case_id, reader) DO UPDATE SET inherits = 0, blind = ?3, grade = NULL"
    )
    slide = (
        "INSERT INTO reader_slides SELECT ?1, ?2, mpp, ?3, 0 FROM slides WHERE fingerprint = ?1 "
        "ON CONFLICT (slide, reader) DO UPDATE SET inherits = 0, model = ifnull(?3, model)"
    )
    model = "" if blind == "model" else None
    statements: list[Statement] = [(read, (case_id, reader, blind))]
    for key in slides:
        statements += [(slide, (key, reader, model)), edits.revising(key)]
    return statements


def has_findings(database: Database, case_id: str) -> bool:
    sql = "SELECT 1 FROM reads WHERE case_id = ? AND reader = ? AND findings NOTNULL"
    return bool(database.query(sql, case_id, database.reader))


def stating(case_id: str, reader: str, findings: str) -> Statement:
    sql = (
        "INSERT INTO reads (case_id, reader, findings) VALUES (?1, ?2, ?3) "
        "ON CONFLICT (case_id, reader) DO UPDATE SET findings = ?3"
    )
    return sql, (case_id, reader, findings)


def note(database: Database, case_id: str, state: str, grade: int | None) -> None:
    """Nothing is written for a case that is not saved, or if nothing has changed.

    If it cannot be written now, it does not wait among the unsaved corrections.
    """
    key = case_id, database.reader
    sql = "SELECT state, grade FROM cases LEFT JOIN reads ON id = case_id AND reader = ?2"
    if database.query(f"{sql} WHERE id = ?1", *key) not in ([], [(state, grade)]):
        write = (
            "INSERT INTO reads (case_id, reader, state, grade, changed) "
            "VALUES (?1, ?2, ?3, ?4, ?5) "
            "ON CONFLICT (case_id, reader) DO UPDATE SET state = ?3, grade = ?4, changed = ?5"
        )
        with database.transaction() as execute:
            execute(write, *key, state, grade, edits.now().timestamp())


def listing(database: Database) -> tuple[list[Any], list[Any], list[Standing]]:
    """All cases, newest first; their slides' paths; and their reads. No edit is read."""
    standings = (
        "SELECT case_id, reader, state, grade, changed, findings NOTNULL, inherits, blind "
        "FROM reads ORDER BY reader"
    )
    return (
        database.query(
            "SELECT id, name, changed, id IN archived FROM cases ORDER BY changed DESC, name"
        ),
        database.query("SELECT case_id, path FROM case_slides ORDER BY rowid"),
        [Standing(*row) for row in database.query(standings)],
    )


def set_archived(database: Database, case_id: str, archived: bool) -> None:
    sql = (
        "INSERT OR IGNORE INTO archived VALUES (?)"
        if archived
        else "DELETE FROM archived WHERE case_id = ?"
    )
    database.save((sql, (case_id,)))
