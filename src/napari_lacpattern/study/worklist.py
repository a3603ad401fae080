"""The list of a workspace's cases. It reads no slide and no map, only how each last stood."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from napari_lacpattern.errors import UserError
from napari_lacpattern.progress import Progress, silent, tracked
from napari_lacpattern.report import signing
from napari_lacpattern.report.case import FACTS, Case, members_at, single_line
from napari_lacpattern.report.report import Report
from napari_lacpattern.review.workspace import UNNAMED, Workspace
from napari_lacpattern.slide.formats import file_of, find_slides
from napari_lacpattern.store import cases, reads
from napari_lacpattern.store.database import DamagedError
from napari_lacpattern.study.sheet import Listed

CaseState = Literal["not analysed", "analysing", "ready", "in review", "needs a decision", "signed"]

_BLOCK = re.compile(r"(.*?\d)[_ .-]+(?:[A-Za-z]{1,2}\d{1,3}|[A-Za-z])(?:[_ .-].*)?|(.*\d)_\d{1,2}")
"""A case's number, then its block, as in `S27-100_A1`, `S27-100-B2-HE` or `S27-100_3`."""


class Item(NamedTuple):
    """`state` and `grade` are those of the workspace's reader. Nobody else's grade is shown."""

    id: str
    name: str
    slides: tuple[str, ...]
    state: CaseState
    grade: int | None
    readers: tuple[str, ...]
    """All who have begun on it."""
    date: datetime
    is_archived: bool
    is_blind: bool


def items(workspace: Workspace, search: str = "", *, archived: bool = False) -> list[Item]:
    """Newest first. Each word of `search` must be in a name, a slide, a reader or the state."""
    listed, paths, standings = reads.listing(workspace.database)
    slides: dict[str, list[str]] = defaultdict(list)
    for case_id, path in paths:
        slides[case_id].append(os.fsdecode(path).rpartition(os.sep)[2])
    by_case: dict[str, dict[str, reads.Standing]] = defaultdict(dict)
    for each in standings:
        by_case[each.case_id][each.reader] = each
    words, found = search.casefold().split(), []
    for row in listed:
        item = _item(row, slides[row[0]], by_case[row[0]], workspace.reader)
        text = " ".join([item.name, *item.slides, *item.readers, item.state]).casefold()
        if item.is_archived == archived and all(word in text for word in words):
            found.append(item)
    return sorted(found, key=lambda item: item.date, reverse=True)


def in_order(listed: Iterable[Item], field: str, *, descending: bool = False) -> list[Item]:
    """States go as the work does, and numbers in names by their value: `P9` before `P10`."""

    def key(item: Item) -> Any:
        value = getattr(item, field)
        if field == "state":
            return get_args(CaseState).index(value)
        if isinstance(value, str | tuple):
            text = value if isinstance(value, str) else " ".join(value)
            return re.sub(r"\d+", lambda number: number[0].zfill(20), text.casefold())
        return value or 0

    return sorted(listed, key=key, reverse=descending)


def note(case: Case, report: Report, *, is_analysing: bool = False) -> CaseState:
    """Record how the case's draft `report` stands. It writes only if that has changed."""
    state, grade = _state_of(case, report, is_analysing), report.grade
    if version := signing.versions(case):
        try:
            signed = signing.signed_report(case, version)
            # A signed map that has left the cache is still signed.
            if state in ("not analysed", "analysing") or not signing.differs(signed, report):
                state, grade = "signed", signed.grade
        except DamagedError:
            state = "needs a decision"
    reads.note(case.workspace.database, case.id, state, grade)
    return state


def rename(workspace: Workspace, case_id: str, name: str) -> None:
    if not (name := single_line(name, "the case's name")):
        raise UserError("the case's name is empty")
    if set(cases.named(workspace.database, name)) - {case_id}:
        raise UserError(f"another case is named {name!r}")
    Case(workspace, case_id=case_id).rename(name)


def archive(workspace: Workspace, case_id: str, archived: bool = True) -> None:
    """Take a case off the list, or put it back. Nothing of it is deleted."""
    reads.set_archived(workspace.database, case_id, archived)


def next_case(listed: Iterable[Item], after: str | None) -> Item | None:
    """The first that is not signed below the case `after`, going round."""
    listed = list(listed)
    start = next((number for number, item in enumerate(listed, 1) if item.id == after), 0)
    waiting = (item for item in listed[start:] + listed[:start] if item.state != "signed")
    return next((item for item in waiting if item.id != after), None)


def propose(folder: Path) -> list[Listed]:
    """A folder's cases, by subfolder or else by file name. It stores nothing."""
    folder, found = folder.absolute(), dict[str, Listed]()
    for path in find_slides([folder]):
        file = file_of(path)
        block = _BLOCK.fullmatch(file.stem)
        name = (block[1] or block[2]) if block else file.stem
        # A subfolder is a case, unless it is a batch, whose files name their cases.
        if file.parent != folder and not (block and re.search(r"\d\D*\d\D*\d", name)):
            name = " ".join(file.parent.relative_to(folder).parts)
        found.setdefault(name.casefold(), Listed(name)).slides[path] = None
    return list(found.values())


def add(workspace: Workspace, listed: Sequence[Listed], progress: Progress = silent) -> list[str]:
    """Make cases of a proposal, and return why any was not made. A name alone never joins two:
    folders of different patients are often named alike."""
    notes = []
    for each in tracked(listed[::-1], "Adding cases", progress):  # The newest is listed first.
        try:
            _add(workspace, single_line(each.name, "the case's name"), list(each.slides))
        except UserError as error:
            notes.append(f"{error}.")
    return notes[::-1]


def _add(workspace: Workspace, name: str, paths: list[Path]) -> None:
    members = members_at(workspace, paths)
    if not (holders := Case.holding(workspace, members)):
        Case.unsaved(workspace, members, name).save()
        return
    case = holders[0]
    new = [member for member in members if member.key not in case.keys]
    if not new:
        raise UserError(f"{name} is already here, as the case {case.name}")
    if case.name != name or len(holders) > 1 or reads.who_worked(workspace.database, case.id):
        raise UserError(f"{name} shares a slide with the case {case.name}; add the others there")
    case.add_members(new)
    reads.note(workspace.database, case.id, "not analysed", None)


def _state_of(case: Case, report: Report, is_analysing: bool) -> CaseState:
    topics = {doubt.topic for doubt in report.doubts}
    stated = case.findings.model_dump(exclude_defaults=True, exclude=FACTS)
    is_begun = stated or any(slide.edits for slide in report.slides)
    is_unmapped = any(s.not_analysed_mm2 or s.provisional_mm2 for s in report.slides if s.included)
    if is_analysing:
        return "analysing"
    if reads.blindness(case.workspace.database, case.id) == "model":
        return "in review" if is_begun else "ready"  # It waits for no analysis.
    if is_unmapped and "coverage" in topics:
        return "in review" if is_begun else "not analysed"
    if topics & {"slide", "damaged"} or (is_begun and topics):
        return "needs a decision"
    return "in review" if is_begun else "ready"


def _item(row: Any, slides: list[str], standings: dict[str, reads.Standing], reader: str) -> Item:
    case_id, name, changed, is_archived = row
    own, unnamed = standings.get(reader), standings.get("")
    is_blind = bool(own and own.blind and own.state != "signed")
    if not (own and own.state) and unnamed and unnamed.has_findings and (not own or own.inherits):
        own = unnamed  # It is format 1's.
    states = {each.state for each in standings.values()}
    is_mapped = states - {None, "not analysed", "analysing"}
    state: Any = (own and own.state) or ("ready" if is_mapped else "not analysed")
    begun = ("in review", "needs a decision", "signed")
    worked = own and state in begun and own.changed  # Being analysed does not move it in the list.
    return Item(
        case_id,
        name,
        tuple(slides),
        state,
        own.grade if own else None,
        tuple(each.reader or UNNAMED for each in standings.values() if each.state in begun),
        datetime.fromtimestamp(worked or changed, UTC).astimezone(),
        bool(is_archived),
        is_blind,
    )
