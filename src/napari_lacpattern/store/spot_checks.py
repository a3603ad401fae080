"""Spot checks, and the answers given in them. A check is stored with its first answer."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from napari_lacpattern.store.database import Database, Statement
from napari_lacpattern.store.edits import now


class Row(NamedTuple):
    id: str
    slides: str
    reader: str
    plan: str


def slides_key(fingerprints: Iterable[str]) -> str:
    return " ".join(sorted(set(fingerprints)))


def of_slides(database: Database, slides: str, reader: str) -> list[Row]:
    """The one that was answered last comes first."""
    sql = (
        "SELECT id, slides, reader, plan FROM spot_checks WHERE slides = ? AND reader = ? "
        "ORDER BY (SELECT max(rowid) FROM spot_answers WHERE check_id = id) DESC"
    )
    return [Row(*row) for row in database.query(sql, slides, reader)]


def every(database: Database) -> list[Row]:
    sql = "SELECT id, slides, reader, plan FROM spot_checks ORDER BY started"
    return [Row(*row) for row in database.query(sql)]


def answers(database: Database, check_id: str) -> dict[int, str]:
    """By point, in the order in which they were given."""
    sql = "SELECT point, answer FROM spot_answers WHERE check_id = ? ORDER BY rowid"
    return dict(database.query(sql, check_id))


def answers_on(database: Database, slides: Iterable[str]) -> list[tuple[str, int, str]]:
    """All of the reader's answers in checks that take in any of these slides."""
    sql = (
        "SELECT id, point, answer FROM spot_checks JOIN spot_answers ON check_id = id "
        "WHERE reader = ? AND instr(slides, ?) ORDER BY id, point"
    )
    return [row for slide in slides for row in database.query(sql, database.reader, slide)]


def adding(row: Row) -> Statement:
    sql = "INSERT OR IGNORE INTO spot_checks (id, slides, reader, plan, started)"
    return f"{sql} VALUES (?, ?, ?, ?, ?)", (*row, now().timestamp())


def answering(check_id: str, point: int, answer: str) -> Statement:
    return "INSERT OR REPLACE INTO spot_answers VALUES (?, ?, ?)", (check_id, point, answer)


def taking_back(check_id: str, point: int) -> Statement:
    return "DELETE FROM spot_answers WHERE check_id = ? AND point = ?", (check_id, point)
