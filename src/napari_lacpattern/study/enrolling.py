"""Making the cases of a sheet. Only what is new in it is applied, so no reader's work is undone."""

from __future__ import annotations

import contextlib
import json
import logging
from collections.abc import Sequence
from pathlib import Path

from napari_lacpattern.errors import UserError
from napari_lacpattern.progress import Progress, silent, tracked
from napari_lacpattern.report import signing
from napari_lacpattern.report.case import FACTS, Case, Member, members_at, single_line
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.slide.formats import file_of
from napari_lacpattern.store import edits, reads
from napari_lacpattern.study.sheet import Listed

log = logging.getLogger(__name__)


def enrol(
    workspace: Workspace, listed: Sequence[Listed], progress: Progress = silent
) -> list[Case]:
    """The cases, in order. What a sheet says holds for all, so it is the unnamed reader's."""
    with workspace.as_reader("") as shared:
        ids = [_enrol(shared, each) for each in tracked(listed, "Adding cases", progress)]
    return [Case(workspace, case_id=case_id) for case_id in ids]


def is_begun(case: Case) -> bool:
    """Whether the reader has corrected, stated or signed anything."""
    database, reader = case.workspace.database, case.workspace.reader
    return bool(
        case.findings.model_dump(exclude_defaults=True, exclude=FACTS)
        or signing.versions(case)
        or any("done" in edits.statuses(database, key, reader).values() for key in case.keys)
    )


def _enrol(workspace: Workspace, listed: Listed) -> str:
    setting = f"sheet/{listed.name}"
    before = json.loads(workspace.setting(setting) or "{}")
    if before:  # It may have been renamed since.
        case = Case(workspace, listed.name, before["id"])
    else:
        name = single_line(listed.name, "the case's name")
        case = Case.named(workspace, name) or Case(workspace, name)
    case.recognise()
    known, keys, sizes = before.get("slides", []), set(), dict(before.get("sizes", {}))
    is_fixed = is_begun(case)
    for path, mpp in listed.slides.items():
        members = _members(workspace, path)
        keys |= {member.key for member in members}
        new = [m for m in members if m.key not in known]
        for member in members:
            if mpp and mpp != sizes.get(member.key) and _resize(workspace, member, mpp, is_fixed):
                sizes[member.key] = mpp
        if new or any(m.key in case.keys and m not in case.members for m in members):
            # A file that is away for now keeps its entry: `add_members` knows it by its path.
            case.add_members([m for m in members if m in new or m.key in case.keys])
        keys |= {m.key for m in case.members if file_of(m.path) == file_of(path)}
    for key in set(known) - keys:
        has_opened = not Path(key).is_absolute()
        is_away = any(not file_of(path).exists() for path in listed.slides)
        is_read = is_fixed or reads.who_worked(workspace.database, case.id)
        if key in case.keys and has_opened and (is_read or is_away):
            keys.add(key)
            log.warning("%s: a slide that the sheet no longer finds stays in it", case.name)
        elif key in case.keys:
            case.remove(key)
    is_as_listed = case.findings.specimen in (None, before.get("specimen"))
    if listed.specimen not in (None, case.findings.specimen):
        if is_as_listed and not case.damage:
            case.state(specimen=listed.specimen)
        else:
            log.warning("%s: it keeps its specimen type against the sheet's", case.name)
    now = {"id": case.id, "slides": sorted(keys), "sizes": sizes, "specimen": listed.specimen}
    if now != before:
        workspace.set_setting(setting, json.dumps(now))
    return case.id


def _members(workspace: Workspace, path: Path) -> list[Member]:
    try:
        return members_at(workspace, path)
    except UserError:  # Such as an empty folder. Its row will say so.
        return [Member(str(path), path)]


def _resize(workspace: Workspace, member: Member, mpp: float, is_fixed: bool) -> bool:
    with contextlib.suppress(UserError), workspace.open_slide(member.path) as slide:
        if is_fixed and slide.mpp not in (None, mpp):
            log.warning("%s: it keeps the pixel size at which it was reviewed", member.path)
            return False
        workspace.open_slide(member.path, mpp).close()
        return True
    return False
