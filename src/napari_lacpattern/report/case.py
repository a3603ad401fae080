"""A case: the slides of one tumour, and what the pathologist states about it."""

from __future__ import annotations

import contextlib
import itertools
import uuid
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from napari_lacpattern.errors import UserError, legible
from napari_lacpattern.geometry import Point
from napari_lacpattern.progress import Progress, silent, tracked
from napari_lacpattern.report.document import compile_document
from napari_lacpattern.report.findings import Findings, Line
from napari_lacpattern.report.measures import SlideMeasures
from napari_lacpattern.report.report import Report
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.slide.formats import file_of, find_slides, scenes_of
from napari_lacpattern.slide.slide import Slide
from napari_lacpattern.store import cases, reads, sign_offs, slides
from napari_lacpattern.store.database import Statement

MAX_SLIDES = 200
MAX_NAME = 200
FACTS = {"specimen", "prior_therapy"}
"""Findings that are nobody's opinion. A named reader starts from the unnamed reader's."""

Paths = Iterable[Path | str] | Path | str


@dataclass(frozen=True)
class Member:
    key: str
    """The slide's fingerprint or, for a file that has never opened, its path."""
    path: Path
    included: bool = True

    def open_slide(self, workspace: Workspace) -> Slide:
        slide = workspace.open_slide(self.path)
        if workspace.key_of(self.key) not in (slide.fingerprint, str(self.path)):
            slide.close()
            raise UserError(f"{self.path}: another slide now has this name")
        return slide

    def open(self, workspace: Workspace) -> Review:
        return Review.of(workspace, self.open_slide(workspace))

    def is_lost(self, workspace: Workspace) -> bool:
        """Whether its file is gone, does not open, or is another slide."""
        try:
            self.open_slide(workspace).close()
        except UserError:
            return True
        return False

    def failure(self, error: UserError) -> SlideMeasures:
        """What stands in a report for a slide that cannot be counted."""
        return SlideMeasures(
            name=legible(self.path.name),
            fingerprint=self.key if self.key != str(self.path) else "",
            included=self.included,
            state="failed" if file_of(self.path).exists() else "missing",
            problem=legible(str(error).removeprefix(f"{self.path}: ")),
        )


class Case:
    """It enters the workspace with its first change, so merely opening a slide leaves no case."""

    def __init__(self, workspace: Workspace, name: str = "", case_id: str | None = None) -> None:
        self.workspace, self.name, self.id = workspace, legible(name), case_id or uuid.uuid4().hex
        self.findings = Findings()
        self._stored: Findings | None = self.findings
        self.members: list[Member] = []
        self.damage: list[str] = []
        """What is stored for the case itself and cannot be read, in words."""
        self._stands_in = False
        """It is just an opened slide, and gives way to a case that is saved for that elsewhere."""
        self.reload()

    @classmethod
    def unsaved(cls, workspace: Workspace, members: Sequence[Member], name: str = "") -> Self:
        """A new case of these slides, under a name that no other has."""
        stem = legible(name or members[0].path.stem)[: MAX_NAME - 10] if members else ""
        names = itertools.chain([stem], (f"{stem} ({number})" for number in itertools.count(2)))
        case = cls(workspace, next(n for n in names if not cases.named(workspace.database, n)))
        case.members, case._stands_in = list(members), len(members) == 1
        case._stands_in &= not cls.holding(workspace, members)
        return case

    @classmethod
    def holding(cls, workspace: Workspace, members: Sequence[Member]) -> list[Self]:
        """The cases that have any of these slides: with most first, then signed, then newest."""
        database, shares = workspace.database, Counter[str]()
        for member in members:
            shares.update(reversed(cases.holding(database, member.key)))
        ranked = sorted(shares, key=lambda key: (-shares[key], not sign_offs.count(database, key)))
        found = [cls(workspace, case_id=case_id) for case_id in ranked]
        for case in found:
            case.recognise()
        return found

    @classmethod
    def pooling(cls, workspace: Workspace, paths: Paths) -> Self:
        """Just these slides, which must all open, whatever cases they belong to.

        A folder stands for the slides in it, and a file for all of its scenes.
        """
        members = {}
        for path in _slides_in(paths):
            with workspace.open_slide(path) as slide:
                members[slide.fingerprint] = Member(slide.fingerprint, slide.path)
        files = {file_of(member.path) for member in members.values()}
        case = cls(workspace, files.pop().stem if len(files) == 1 else "")
        case.members = list(members.values())
        return case

    @classmethod
    def all(cls, workspace: Workspace) -> list[Self]:
        """Newest first."""
        return [cls(workspace, case_id=case_id) for case_id in cases.ids(workspace.database)]

    @classmethod
    def named(cls, workspace: Workspace, name: str) -> Self | None:
        """The case with this name, or with an id that starts so."""
        found = cases.named(workspace.database, legible(name).strip()) or cases.named(
            workspace.database, single_line(name, "the case's name")
        )
        if len(found) > 1:
            ids = ", ".join(case_id[:8] for case_id in found)
            raise UserError(f"several cases are named {name!r}; use one of the ids {ids}")
        return cls(workspace, case_id=found[0]) if found else None

    @property
    def keys(self) -> list[str]:
        return [member.key for member in self.members]

    def report(self) -> Report:
        """Its numbers as they stand. A signed version is in `report.signing.signed_reports`."""
        return compile_document(self).report

    def reload(self) -> None:
        """Take in what other windows and commands have changed, and where slides have moved."""
        database = self.workspace.database
        if self.members and database.has_unsaved:
            return
        if self._stands_in and self.members:
            self.id = self.workspace.case_of(self.members[0].key) or self.id
        if (stored := cases.read(database, self.id)) is None:
            return
        self.name, self._stands_in = stored.name, False
        self.members = list(map(_member, cases.entries(database, self.id)))
        try:
            self.findings, self.damage = Findings.model_validate_json(stored.findings), []
        except ValueError:
            self.findings = Findings()
            self.damage = ["What was stated about this case is damaged, and is left out."]
        if not stored.is_own:
            self.findings, self.damage = Findings(**self.findings.model_dump(include=FACTS)), []
        self._stored = None if self.damage else self.findings

    def recognise(self) -> None:
        """`reload`, after opening the slides that are not yet known by their pixels.

        Only then does it show that two of them are the same.
        """
        self.reload()
        for member in self.members:
            if member.key == str(member.path) or slides.unclaimed(
                self.workspace.database, member.key
            ):
                with contextlib.suppress(UserError):
                    self.workspace.open_slide(member.path).close()
        self.reload()

    def in_other_cases(self) -> dict[Member, list[str]]:
        """The included slides that other cases hold too, each with those cases' names."""
        others = {
            member: [
                name or case_id[:8]
                for case_id, name in cases.holding(self.workspace.database, member.key).items()
                if case_id != self.id
            ]
            for member in self.members
            if member.included
        }
        return {member: names for member, names in others.items() if names}

    def scenes_left_out(self) -> list[Path]:
        """The other scenes of its slides' files. To leave one out on purpose, exclude it."""
        held = {member.path for member in self.members}
        files = dict.fromkeys(file_of(member.path) for member in self.members if member.included)
        return [scene for file in files for scene in scenes_of(file) if scene not in held]

    def add(self, paths: Paths) -> None:
        """Add slides and folders. A file that does not open is added too, and shows as failed."""
        self.add_members(members_at(self.workspace, paths))

    def add_members(self, added: list[Member]) -> None:
        self.recognise()
        self._hold(_joined(self.members, added))

    def remove(self, key: str) -> None:
        """Its file need not exist. Its corrections stay in the workspace."""
        self.reload()
        self._hold([member for member in self.members if member.key != key])

    def relink(self, key: str, path: Path | str) -> bool:
        """Put the file at `path` in the place of a slide, and return whether it is the same scan.

        Another scan takes the place too, but not the corrections.
        """
        self.recognise()
        key = self.workspace.key_of(key)
        old = next((member for member in self.members if member.key == key), None)
        if old is None:
            raise UserError(f"{self.name}: the slide to relink is no longer in the case")
        with self.workspace.open_slide(path) as slide:
            is_same = self.workspace.claim(slide, key)
            new = Member(slide.fingerprint, slide.path, old.included)
        self.reload()
        members = [new if member.key in (key, new.key) else member for member in self.members]
        self._hold(list(dict.fromkeys(members)))
        return is_same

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
        if self.damage:
            raise UserError(f"{self.name}: its findings are damaged; repair the case first")
        self.findings = self.findings.updated(**findings)
        self.save()

    def measure_invasive(self, slide: Slide, start: Point, end: Point) -> None:
        """Keep a ruler's line, in µm, as the invasive size. It follows the slide's pixel size."""
        mpp = slide.require_mpp()
        start_px, end_px = ((x / mpp, y / mpp) for x, y in (start, end))
        self.state(invasive_line=Line(slide=slide.fingerprint, start_px=start_px, end_px=end_px))

    def repair(self) -> list[str]:
        """Give up what is damaged in the case and its slides, and return what that was."""
        self.recognise()
        given_up, self.damage = self.damage, []
        if given_up:
            self.save()
        for member in self.members:
            if not member.is_lost(self.workspace):
                with member.open(self.workspace) as review:
                    given_up += review.repair()
        return given_up

    def keep(self, *, even_one: bool = False) -> None:
        """Save a case of several slides that has only been looked at so far."""
        is_enough = len(self.members) > (0 if even_one else 1)
        if is_enough and cases.read(self.workspace.database, self.id) is None:
            self.save()

    def save(self, *first: Statement) -> None:
        self._stands_in = False
        statements, self._stored = self.saving(), self.findings
        self.workspace.database.save(*first, *statements)

    def saving(self) -> list[Statement]:
        """What writes the case as it is here. Damaged findings stay until they are given up."""
        reader = self.workspace.reader
        is_new = not reader or self.findings != self._stored
        findings = self.findings.model_dump_json() if is_new and not self.damage else None
        entries = [(member.key, member.path, member.included) for member in self.members]
        return cases.saving(self.id, reader, self.name, findings, entries)

    def _hold(self, members: list[Member]) -> None:
        before, after = ({member.key for member in each} for each in (self.members, members))
        self.members = members
        if after - before:  # A new slide is yet to be searched.
            self.findings = self.findings.updated(looked_for=())
        first = [cases.removing(self.id, key) for key in before - after]
        if blind := reads.blindness(self.workspace.database, self.id):
            first += reads.starting_afresh(self.id, self.workspace.reader, after - before, blind)
        self.save(*first)


def single_line(text: str, what: str) -> str:
    if len(text) > MAX_NAME:
        raise UserError(f"{what} is longer than {MAX_NAME} characters")
    return " ".join(legible(text).split())


def _member(entry: cases.Entry) -> Member:
    """A case keeps to its own file, so a copy that is opened elsewhere lends it no name."""
    has_moved = entry.is_displaced or not file_of(entry.added).exists()
    path = entry.last_seen if has_moved and file_of(entry.last_seen).exists() else entry.added
    return Member(entry.key, path, entry.included)


def _slides_in(paths: Paths) -> list[Path]:
    named = [paths] if isinstance(paths, str | Path) else paths
    return [path.absolute() for path in find_slides(map(Path, named))]


def members_at(workspace: Workspace, paths: Paths, progress: Progress = silent) -> list[Member]:
    """Each slide once. A file that does not open is among them, under its path."""
    members: list[Member] = []
    for path in tracked(_slides_in(paths), "Opening", progress):
        try:
            with workspace.open_slide(path) as slide:
                members.append(Member(slide.fingerprint, path))
        except UserError:
            members.append(Member(str(path), path))
        _require_few({member.key for member in members}, path)
    return _joined([], members)


def _joined(present: list[Member], added: list[Member]) -> list[Member]:
    members = {member.key: member for member in present}
    for new in added:
        if new.key != str(new.path):
            members.pop(str(new.path), None)
        elif any(member.path == new.path for member in members.values()):
            continue
        members[new.key] = replace(members.get(new.key, new), path=new.path)
        _require_few(set(members), new.path)
    return list(members.values())


def _require_few(keys: set[str], last: Path) -> None:
    if len(keys) > MAX_SLIDES:
        raise UserError(f"{last.parent}: a case has at most {MAX_SLIDES} slides")
