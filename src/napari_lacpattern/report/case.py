"""A case: the slides of one tumour, and what the pathologist states about it."""

from __future__ import annotations

import uuid
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from napari_lacpattern.errors import UserError
from napari_lacpattern.report.findings import Findings
from napari_lacpattern.report.measures import SlideMeasures
from napari_lacpattern.review.database import Statement
from napari_lacpattern.review.history import now
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.slide.formats import find_slides
from napari_lacpattern.slide.slide import Slide

MAX_SLIDES = 200
MAX_NAME = 200


@dataclass(frozen=True)
class Member:
    key: str
    """The slide's fingerprint or, for a file that has never opened, its path."""
    path: Path
    included: bool = True

    def open_slide(self, workspace: Workspace) -> Slide:
        slide = workspace.open_slide(self.path)
        if self.key not in (slide.fingerprint, str(self.path)):
            slide.close()
            raise UserError(f"{self.path}: another slide now has this name")
        return slide

    def open(self, workspace: Workspace) -> Review:
        return Review.of(workspace, self.open_slide(workspace))

    def failure(self, error: UserError) -> SlideMeasures:
        """What stands in a report for a slide that cannot be counted."""
        return SlideMeasures(
            name=self.path.name,
            fingerprint=self.key if self.key != str(self.path) else "",
            included=self.included,
            state="failed" if self.path.exists() else "missing",
            problem=str(error).removeprefix(f"{self.path}: "),
        )


class Case:
    """It enters the workspace with its first change, so merely opening a slide leaves no case."""

    def __init__(self, workspace: Workspace, name: str = "", case_id: str | None = None) -> None:
        self.workspace, self.name, self.id = workspace, name, case_id or uuid.uuid4().hex
        self.findings = Findings()
        self.members: list[Member] = []
        self._stands_in = False
        """It is just an opened slide, and gives way to a case that is saved for that elsewhere."""
        self.reload()

    @classmethod
    def of_slides(cls, workspace: Workspace, paths: Iterable[Path]) -> Self:
        """The case that has all these slides, or else a new one of just them."""
        members = _members(workspace, paths, [])
        known = {workspace.case_of(member.key) for member in members}
        if len(known) == 1 and None not in known:
            return cls(workspace, case_id=known.pop())
        case = cls(workspace, members[0].path.stem if members else "")
        case.members, case._stands_in = members, len(members) == 1
        if len(members) > 1:
            case.save()
        return case

    @classmethod
    def pooling(cls, workspace: Workspace, paths: Iterable[Path]) -> Self:
        """Just these slides, which must all open, whatever cases they belong to."""
        case, members = cls(workspace), {}
        for path in paths:
            with workspace.open_slide(path) as slide:
                members[slide.fingerprint] = Member(slide.fingerprint, slide.path)
        case.members = list(members.values())
        case.name = case.members[0].path.stem if len(members) == 1 else ""
        return case

    @classmethod
    def all(cls, workspace: Workspace) -> list[Self]:
        """Newest first."""
        rows = workspace.database.query("SELECT id FROM cases ORDER BY changed DESC")
        return [cls(workspace, case_id=case_id) for (case_id,) in rows]

    @classmethod
    def named(cls, workspace: Workspace, name: str) -> Self | None:
        """The case with this name, or with an id that starts so."""
        rows = workspace.database.query(
            "SELECT id FROM cases WHERE name = ?1 OR substr(id, 1, 8) = ?1 OR id = ?1", name.strip()
        )
        if len(rows) > 1:
            ids = ", ".join(case_id[:8] for (case_id,) in rows)
            raise UserError(f"several cases are named {name!r}; use one of the ids {ids}")
        return cls(workspace, case_id=rows[0][0]) if rows else None

    def reload(self) -> None:
        """Take in what other windows and commands have changed, and where slides have moved."""
        query = self.workspace.database.query
        if self.workspace.database.has_unsaved:
            return
        if self._stands_in and self.members:
            self.id = self.workspace.case_of(self.members[0].key) or self.id
        for name, findings in query("SELECT name, findings FROM cases WHERE id = ?", self.id):
            self.name, self.findings = name, Findings.model_validate_json(findings)
            self._stands_in = False
            rows = query(
                "SELECT slide, case_slides.path, slides.path, included FROM case_slides "
                "LEFT JOIN slides ON slide = fingerprint "
                "WHERE case_id = ? ORDER BY case_slides.rowid",
                self.id,
            )
            self.members = [
                Member(key, Path(seen if seen and Path(seen).exists() else added), bool(included))
                for key, added, seen, included in rows
            ]

    def add(self, paths: Iterable[Path]) -> None:
        """Add slides and folders. A file that does not open is added too, and shows as failed."""
        self.reload()
        before, self.members = self.members, _members(self.workspace, paths, self.members)
        if {m.key for m in self.members} - {m.key for m in before}:
            # A new slide is yet to be searched.
            self.findings = self.findings.updated(looked_for=())
        self.save(*map(self._delete, {m.key for m in before} - {m.key for m in self.members}))

    def remove(self, key: str) -> None:
        self.reload()
        self.members = [member for member in self.members if member.key != key]
        self.save(self._delete(key))

    def include(self, key: str, included: bool) -> None:
        self.reload()
        self.members = [replace(m, included=included) if m.key == key else m for m in self.members]
        self.save()

    def rename(self, name: str) -> None:
        self.reload()
        self.name = single_line(name, "the case's name")
        self.save()

    def state(self, **findings: Any) -> None:
        """Change some fields of `findings`."""
        self.reload()
        self.findings = self.findings.updated(**findings)
        self.save()

    def save(self, *first: Statement) -> None:
        self._stands_in = False
        case = (self.id, self.name, self.findings.model_dump_json(), now().timestamp())
        self.workspace.database.save(
            *first,
            ("INSERT OR REPLACE INTO cases VALUES (?, ?, ?, ?)", case),
            *[
                (
                    "INSERT INTO case_slides VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE "
                    "SET path = excluded.path, included = excluded.included",
                    (self.id, member.key, str(member.path), member.included),
                )
                for member in self.members
            ],
        )

    def _delete(self, key: str) -> Statement:
        return "DELETE FROM case_slides WHERE case_id = ? AND slide = ?", (self.id, key)


def single_line(text: str, what: str) -> str:
    if len(text) > MAX_NAME:
        raise UserError(f"{what} is longer than {MAX_NAME} characters")
    return " ".join(text.split())


def _members(workspace: Workspace, paths: Iterable[Path], present: list[Member]) -> list[Member]:
    members = {member.key: member for member in present}
    for path in (path.absolute() for path in find_slides(paths)):
        try:
            with workspace.open_slide(path) as slide:
                key = slide.fingerprint
            members.pop(str(path), None)
        except UserError:
            key = next((m.key for m in members.values() if m.path == path), str(path))
        members[key] = replace(members.get(key, Member(key, path)), path=path)
        if len(members) > MAX_SLIDES:
            raise UserError(f"{path.parent}: a case has at most {MAX_SLIDES} slides")
    return list(members.values())
