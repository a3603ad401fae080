"""Giving the unnamed reader's work to a reader who has none yet."""

from __future__ import annotations

from collections.abc import Callable

from napari_lacpattern.store import reads
from napari_lacpattern.store.database import Database

# Format 1's work, which has rows for the reader '', also stays everyone's starting point.
_TAKING = (
    "INSERT OR REPLACE INTO reader_slides SELECT fingerprint, ?1, mpp, ifnull(model, ''), 1 "
    "FROM slides WHERE fingerprint IN (SELECT slide FROM edits WHERE status != 'named' "
    "UNION SELECT slide FROM case_slides JOIN sign_offs USING (case_id) "
    "WHERE (case_id, version) NOT IN (SELECT case_id, version FROM reader_sign_offs))",
    "INSERT OR REPLACE INTO reader_edits SELECT id, ?1, status FROM edits WHERE status != 'named'",
    "INSERT OR IGNORE INTO reader_sign_offs SELECT case_id, version, ?1 FROM sign_offs",
    "INSERT OR REPLACE INTO reads (case_id, reader, state, grade, changed) "
    "SELECT case_id, ?1, state, grade, changed FROM reads WHERE reader = ''",
    "UPDATE spot_checks SET reader = ?1 WHERE reader = ''",
    "UPDATE OR REPLACE visits SET reader = ?1 WHERE reader = ''",
)
_LEAVING = (
    "UPDATE edits SET status = 'named' "
    "WHERE id NOT IN (SELECT id FROM reader_edits WHERE reader = '')",
    "UPDATE reads SET state = 'ready', grade = NULL WHERE reader = '' AND findings ISNULL "
    "AND state IN ('in review', 'needs a decision', 'signed')",
    "INSERT INTO revisions SELECT DISTINCT slide, 1 FROM edits WHERE true "
    "ON CONFLICT (slide) DO UPDATE SET number = number + 1",
)


def has_unnamed_work(database: Database) -> bool:
    return bool(
        database.query(
            "SELECT 1 FROM edits WHERE status = 'done' "
            "UNION ALL SELECT 1 FROM spot_checks WHERE reader = '' "
            "UNION ALL SELECT 1 FROM sign_offs "
            "WHERE (case_id, version) NOT IN (SELECT case_id, version FROM reader_sign_offs) "
            "UNION ALL SELECT 1 FROM reads WHERE reader = '' "
            "AND state IN ('in review', 'needs a decision', 'signed') LIMIT 1"
        )
    )


def give(database: Database, reader: str, shared_part: Callable[[str], str | None]) -> None:
    """`shared_part` gives what of some findings stays everyone's, or None if that is all."""
    sql = (
        "SELECT id, cases.findings, reads.findings NOTNULL FROM cases "
        "LEFT JOIN reads ON case_id = id AND reader = ''"
    )
    with database.transaction() as write:
        for statement in _TAKING:
            write(statement, reader)
        for statement in _LEAVING:
            write(statement)
        for case_id, findings, is_inherited in database.query(sql):
            shared = shared_part(findings)
            if shared or is_inherited:
                stating, parameters = reads.stating(case_id, reader, findings)
                write(stating, *parameters)
            if shared and not is_inherited:
                write("UPDATE cases SET findings = ? WHERE id = ?", shared, case_id)
