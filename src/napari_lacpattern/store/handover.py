"""A case's rows, as they leave one workspace and join another.

Each value that can change has a *lineage*: the digests of what it was whenever it was exchanged.
One that arrives is taken only if its lineage continues the one here, so neither a stale copy nor a
rival change ever replaces anything.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from napari_lacpattern.store import checksums, edits, settings, sign_offs
from napari_lacpattern.store.database import Database
from napari_lacpattern.store.edits import now

Row = dict[str, Any]
Rows = dict[str, list[Row]]
Lineages = dict[str, list[str]]
Write = Callable[..., object]


class Table(NamedTuple):
    keys: str
    changing: str
    fixed: str
    where: str


_SLIDES = "(SELECT slide FROM case_slides WHERE case_id = ?1)"
_CHECKS = "EXISTS (SELECT 1 FROM case_slides WHERE case_id = ?1 AND instr(slides, slide))"
_TABLES = {
    "slides": Table("fingerprint", "mpp model", "", f"fingerprint IN {_SLIDES}"),
    "cases": Table("", "findings", "", "id = ?1"),
    "case_slides": Table("slide", "included", "", "case_id = ?1"),
    "reads": Table("reader", "findings inherits blind", "state grade changed", "case_id = ?1"),
    "reader_slides": Table("slide reader", "mpp model inherits", "", f"slide IN {_SLIDES}"),
    "reader_inclusions": Table(
        "slide reader", "included", "", f"case_id = ?1 AND slide IN {_SLIDES}"
    ),
    "edits": Table(
        "id", "status", "slide time author action target details data", f"slide IN {_SLIDES}"
    ),
    "reader_edits": Table(
        "id reader", "status", "", f"id IN (SELECT id FROM edits WHERE slide IN {_SLIDES})"
    ),
    "spot_checks": Table("id", "", "slides reader started plan", _CHECKS),
    "spot_answers": Table(
        "check_id point", "answer", "", f"check_id IN (SELECT id FROM spot_checks WHERE {_CHECKS})"
    ),
    "visits": Table("slide reader", "view seen", "", f"slide IN {_SLIDES}"),
}
_OF_A_CASE = ("cases", "case_slides", "reads", "reader_inclusions")


def rows_of(database: Database, case_id: str) -> Rows:
    found: Rows = {}
    for name, table in _TABLES.items():
        columns = " ".join(table[:3]).split()
        sql = f"SELECT {', '.join(columns)} FROM {name} WHERE {table.where} ORDER BY rowid"
        found[name] = [dict(zip(columns, row, strict=True)) for row in database.query(sql, case_id)]
    return found


def sign_offs_of(database: Database, case_id: str) -> list[Row]:
    """The `reader` is None for format 1's. A damaged one raises `DamagedError`."""
    sql = (
        "SELECT version, reader FROM sign_offs LEFT JOIN reader_sign_offs "
        "USING (case_id, version) WHERE case_id = ? ORDER BY version"
    )
    return [
        {
            "reader": "" if reader is None else reader or None,
            "report": sign_offs.report_in_row(database, case_id, number),
            "archive": sign_offs.archive_in_row(database, case_id, number),
        }
        for number, reader in database.query(sql, case_id)
    ]


def models(database: Database) -> list[str]:
    sql = "SELECT model FROM slides UNION SELECT model FROM reader_slides"
    return [model for (model,) in database.query(sql) if model]


def lineages(database: Database, case_id: str, rows: Rows) -> Lineages:
    """The stored ones, continued to `rows`, which are the present ones as they would be sent."""
    found: Lineages = json.loads(settings.read(database, f"lineages/{case_id}") or "{}")
    digests = {item: _digest(row[column]) for item, _, row, column in _items(rows)}
    for item in digests.keys() | found.keys():
        digest, lineage = digests.get(item, _digest(None)), found.setdefault(item, [])
        # What has never had a value is open to any.
        if digest != (lineage[-1] if lineage else _digest(None)):
            lineage.append(digest)
    return found


def keep_lineages(write: Write, case_id: str, found: Lineages) -> None:
    write("INSERT OR REPLACE INTO settings VALUES (?, ?)", f"lineages/{case_id}", json.dumps(found))


def add_slide(
    database: Database, write: Write, key: str, identity: str, path: object, tissue: int
) -> bool:
    """Returns whether it has that kind of tissue mask. One that was reviewed here keeps its own."""
    insert = "INSERT OR IGNORE INTO slides (fingerprint, identity, path, tissue)"
    write(f"{insert} VALUES (?, ?, ?, ?)", key, identity, path, tissue)
    is_signed = "SELECT 1 FROM case_slides JOIN sign_offs USING (case_id) WHERE slide = ? LIMIT 1"
    if not (edits.exist(database, key) or database.query(is_signed, key)):
        write("UPDATE slides SET tissue = ? WHERE fingerprint = ?", tissue, key)
    return database.query("SELECT tissue FROM slides WHERE fingerprint = ?", key) == [(tissue,)]


def join_case(database: Database, write: Write, case_id: str, name: str, theirs: Rows) -> None:
    """Make the case, and give it the slides that it has never had."""
    write("INSERT OR IGNORE INTO cases VALUES (?, ?, '{}', ?)", case_id, name, now().timestamp())
    known = lineages(database, case_id, {})
    insert = "INSERT OR IGNORE INTO case_slides SELECT ?, fingerprint, path, ? FROM slides"
    for row in theirs["case_slides"]:
        if not known.get(_item("case_slides", row, "included")):
            write(f"{insert} WHERE fingerprint = ?", case_id, row["included"], row["slide"])


class Merge:
    """Joins the rows of a pack to `ours`, which are a case's rows as they would be sent."""

    def __init__(
        self,
        database: Database,
        write: Write,
        case_id: str,
        ours: Rows,
        as_stored: Callable[[str, Any], Any],
    ) -> None:
        self._database, self._write, self._case_id = database, write, case_id
        self._ours, self._as_stored = ours, as_stored
        self._known = lineages(database, case_id, ours)
        self._exchanged = set(lineages(database, case_id, {}))
        self._keys = [row["fingerprint"] for row in ours["slides"]]
        self._corrected = {row["slide"] for row in ours["edits"]}
        self._rivals: set[str] = set()

    def take(self, theirs: Rows, their_lineages: Lineages) -> set[str]:
        """Returns the tables in which both sides changed a value, so that ours stood."""
        histories = _histories(self._database, self._keys)
        self._spare_from_inheriting(theirs)
        for name in _TABLES:
            held = {_item(name, row, ""): row for row in self._ours[name]}
            for row in theirs[name]:
                if (own := held.get(_item(name, row, ""))) is None:
                    self._add(name, row, their_lineages)
                    continue
                for column in _TABLES[name].changing.split():
                    lineage = their_lineages.get(_item(name, row, column), [])
                    self._update(name, own, column, row[column], lineage)
        _drop_withdrawn(self._write, self._ours, theirs, self._known, their_lineages)
        sent = {row["id"] for row in theirs["edits"]}
        if _keep_ours_on_top(self._database, self._write, histories, sent):
            self._rivals.add("edits")
        for sql, parameters in map(edits.revising, self._keys):
            self._write(sql, *parameters)
        keep_lineages(self._write, self._case_id, self._known)
        return self._rivals - {"visits"}

    def _spare_from_inheriting(self, theirs: Rows) -> None:
        """Another workspace's format 1 must not show through a read that was begun here."""
        held = {row["id"] for row in self._ours["edits"]}
        new = {row["id"] for row in theirs["reader_edits"] if not row["reader"]} - held
        for key in {row["slide"] for row in theirs["edits"] if row["id"] in new}:
            self._write(
                "UPDATE reader_slides SET inherits = 0 WHERE slide = ?1 AND reader IN "
                "(SELECT reader FROM edits JOIN reader_edits USING (id) WHERE slide = ?1) "
                "AND NOT EXISTS (SELECT 1 FROM edits JOIN reader_edits USING (id) "
                "WHERE slide = ?1 AND reader = '')",
                key,
            )

    def _add(self, name: str, row: Row, their_lineages: Lineages) -> None:
        items = [_item(name, row, column) for column in _TABLES[name].changing.split()]
        key = row.get("fingerprint") or row.get("slide")
        if any(map(self._known.get, items)) or (key and key not in self._keys):
            return  # It was taken out here, or its slide was.
        row = self._scope(name) | {k: self._as_stored(k, value) for k, value in row.items()}
        marks = ", ".join("?" * len(row))
        verb = "INSERT" if name == "edits" else "INSERT OR IGNORE"
        self._write(f"{verb} INTO {name} ({', '.join(row)}) VALUES ({marks})", *row.values())
        if name == "edits":
            crc = checksums.checksum(row["target"], row["details"], row["data"])
            self._write(checksums.INSERT, row["id"], crc)
        self._known |= {item: their_lineages.get(item, []) for item in items}

    def _update(self, name: str, own: Row, column: str, value: object, other: list[str]) -> None:
        mine = self._known[item := _item(name, own, column)]
        is_blank = own[column] == "{}" and len(mine) == 1
        # A slide that was corrected at its file's own pixel size has that by choice.
        slide = own.get("fingerprint") or own.get("slide")
        is_chosen = column == "mpp" and not mine and slide in self._corrected
        is_chosen &= item not in self._exchanged
        if own[column] == value:
            self._known[item] = max(mine, other, key=len)
        elif is_blank or (mine == other[: len(mine)] and not is_chosen):
            key = self._scope(name) | {each: own[each] for each in _TABLES[name].keys.split()}
            sql = f"UPDATE {name} SET {column} = ? WHERE {' AND '.join(f'{k} = ?' for k in key)}"
            self._write(sql, self._as_stored(column, value), *key.values())
            self._known[item] = other
        elif other != mine[: len(other)] and value != "{}":
            self._rivals.add(name)

    def _scope(self, name: str) -> Row:
        return {"id" if name == "cases" else "case_id": self._case_id} if name in _OF_A_CASE else {}


def merge_sign_offs(database: Database, write: Write, case_id: str, theirs: list[Row]) -> None:
    held = {
        text
        for (text,) in database.query("SELECT report FROM sign_offs WHERE case_id = ?", case_id)
    }
    for row in theirs:
        if row["report"] not in held:
            signed = row["reader"], case_id, row["report"], row["archive"]
            for sql, parameters in sign_offs.adding(database, *signed):
                write(sql, *parameters)


def merge_standings(write: Write, case_id: str, rows: list[Row]) -> None:
    sql = "UPDATE reads SET state = ?1, grade = ?2, changed = ?3 WHERE case_id = ?4 AND reader = ?5"
    for row in rows:
        standing = row["state"], row["grade"], row["changed"], case_id, row["reader"]
        write(f"{sql} AND ifnull(changed, 0) < ?3", *standing)


def _drop_withdrawn(
    write: Write, ours: Rows, theirs: Rows, known: Lineages, others: Lineages
) -> None:
    """Only lessons that were renewed there, and answers that were taken back, are deleted."""
    sent = {item for item, *_ in _items(theirs)}
    for item, name, row, _ in _items({name: ours[name] for name in ("edits", "spot_answers")}):
        mine, other = known[item], others.get(item, [])
        if item in sent or len(other) <= len(mine) or mine != other[: len(mine)]:
            continue
        if name == "spot_answers":
            write(
                "DELETE FROM spot_answers WHERE check_id = ? AND point = ?",
                row["check_id"],
                row["point"],
            )
        elif json.loads(row["details"]).get("automatic"):
            for sql, parameters in edits.deleting(row["id"]):
                write(sql, *parameters)


def _histories(database: Database, keys: list[str]) -> dict[tuple[str, str], list[str]]:
    """Each slide's and reader's own edits, in order. Those of format 1 are everyone's."""
    sql = (
        "SELECT id, ifnull(reader, '') FROM edits LEFT JOIN reader_edits USING (id) "
        "WHERE slide = ? AND id NOT IN (SELECT id FROM reader_edits WHERE reader = '') "
        "ORDER BY position"
    )
    found: dict[tuple[str, str], list[str]] = {}
    for key in keys:
        for edit, reader in database.query(sql, key):
            found.setdefault((key, reader), []).append(edit)
    return found


def _keep_ours_on_top(
    database: Database, write: Write, before: Mapping[tuple[str, str], list[str]], sent: set[str]
) -> bool:
    """Where one reader went on in both workspaces, what arrives covers nothing made here."""
    after, moved = _histories(database, list({key for key, _ in before})), False
    for history, ids in before.items():
        now = set(after.get(history, ()))
        unsent = [number for number, edit in enumerate(ids) if edit not in sent and edit in now]
        if unsent and now - set(ids):
            moved = True
            last = "SELECT max(position) + 1 FROM edits"
            for edit in ids[unsent[0] :]:
                write(f"UPDATE edits SET position = ({last}) WHERE id = ?", edit)
    return moved


def _items(rows: Rows) -> Iterator[tuple[str, str, Row, str]]:
    for name, found in rows.items():
        for row in found:
            for column in _TABLES[name].changing.split():
                yield _item(name, row, column), name, row, column


def _item(name: str, row: Row, column: str) -> str:
    return json.dumps([name, *(row[key] for key in _TABLES[name].keys.split()), column])


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
