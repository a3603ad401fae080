"""`report`, `case`, `sign` and `repair`."""

from __future__ import annotations

import contextlib
import os
from argparse import Namespace
from pathlib import Path

from napari_lacpattern.app import lessons
from napari_lacpattern.cli.console import complain, print_json, print_table, printable
from napari_lacpattern.cli.findings import stated
from napari_lacpattern.cli.inputs import named_slides
from napari_lacpattern.errors import UserError, legible
from napari_lacpattern.progress import Progress
from napari_lacpattern.report import signing
from napari_lacpattern.report.case import Case, Member, single_line
from napari_lacpattern.report.document import compile_document
from napari_lacpattern.report.exports import export_for, write_report
from napari_lacpattern.report.exports.text import as_text
from napari_lacpattern.report.report import Report
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.store import sign_offs
from napari_lacpattern.study import readers, worklist

_SETTLED_BY = {
    "slide": "--relink, --exclude or --remove",
    "sizes": "--keep-sizes, if the sizes are right",
    "ruler": "--invasive-size or --total-size",
    "damaged": "`lacpattern repair`",
}


def report(arguments: Namespace, workspace: Workspace, progress: Progress) -> None:
    if bool(arguments.slides) == bool(arguments.case):
        raise UserError("report: name either slides or a --case")
    illustrated = bool(arguments.out and export_for(arguments.out).illustrated)
    if arguments.case:
        case = saved_case(workspace, arguments.case)
    else:
        case = Case.pooling(workspace, named_slides(workspace, arguments.slides, arguments.mpp))
    version = signing.versions(case) if arguments.version is None else arguments.version
    if version:
        document = signing.signed_document(case, version)
    else:
        document = compile_document(case, progress, illustrated=illustrated)
        with contextlib.suppress(UserError):  # A workspace that is read-only still reports.
            worklist.note(case, document.report)
    if arguments.slides:
        for member, slide in zip(case.members, document.report.slides, strict=True):
            if slide.problem and slide.mpp is None:
                raise UserError(f"{member.path}: {slide.problem}")
        _mention_sign_offs(case)
    else:
        _point_out(case)
    if arguments.out:
        write_report(document, arguments.out, force=arguments.force)
    if arguments.json:
        print_json(document.report.model_dump(mode="json"))
    elif not arguments.out:
        print(as_text(document.report), end="")


def case(arguments: Namespace, workspace: Workspace, progress: Progress) -> None:
    changes = stated(arguments)
    if arguments.name is None:
        options: tuple[str, ...] = (
            "add",
            "remove",
            "include",
            "exclude",
            "relink",
            "keep_sizes",
            "keep_rounded",
        )
        options += ("blind", "hide_model", "rename")
        if changes or arguments.mpp or any(getattr(arguments, option) for option in options):
            raise UserError("case: name the case first, before the options")
        return _list(workspace, arguments.search, bool(arguments.archive))
    if arguments.add:
        if not (name := single_line(arguments.name, "the case's name")):
            raise UserError("case: the name is empty")
        found = Case.named(workspace, name) or Case(workspace, name)
    else:
        found = saved_case(workspace, arguments.name)
    found.findings.updated(**changes)  # Refuse bad values before anything is changed.
    _change_slides(found, arguments)
    if arguments.blind or arguments.hide_model:
        readers.start_blind(found, hide_model=arguments.hide_model)
    if arguments.rename:
        worklist.rename(workspace, found.id, arguments.rename)
    if arguments.archive is not None:
        worklist.archive(workspace, found.id, arguments.archive)
    if changes:
        found.state(**changes)
    draft = compile_document(found, progress).report
    if kept := _kept(draft, arguments):
        found.state(**kept)
        draft = compile_document(found, progress).report
    worklist.note(found, draft)
    if found.findings.predominant not in (None, draft.predominant) and not draft.doubts:
        complain("--predominant settles only a tie, and there is none")
    for topic in dict.fromkeys(doubt.topic for doubt in draft.doubts):
        if topic in _SETTLED_BY:
            text = next(doubt.text for doubt in draft.doubts if doubt.topic == topic)
            complain(f"{text} Use {_SETTLED_BY[topic]}.")
    _point_out(found)
    if signed := signing.versions(found):
        complain(f"this is a draft; signed version {signed} stands until you sign again")
    return print(as_text(draft), end="")


def sign(arguments: Namespace, workspace: Workspace, progress: Progress) -> None:
    found = saved_case(workspace, arguments.name)
    document = signing.sign(found, arguments.by, arguments.reason, progress=progress)
    _point_out(found)
    print(as_text(document.report), end="")


def repair(arguments: Namespace, workspace: Workspace, progress: Progress) -> None:
    if bool(arguments.slides) == bool(arguments.case):
        raise UserError("repair: name either slides or a --case")
    name = arguments.case
    found = saved_case(workspace, name) if name else Case.pooling(workspace, arguments.slides)
    lines = [f"Given up: {printable(item)}" for item in found.repair()]
    print("\n".join(lines) or "No edit, model record or finding is damaged.")


def _list(workspace: Workspace, search: str, archived: bool) -> None:
    rows = [
        (
            *(
                item.id[:8],
                item.name,
                len(item.slides),
                sign_offs.count(workspace.database, item.id),
            ),
            *(item.state, item.grade, ", ".join(item.readers) or None, item.date.date()),
        )
        for item in worklist.items(workspace, search, archived=archived)
    ]
    header = ("id", "name", "slides", "signed versions", "state", "grade", "readers", "date")
    print_table([header, *rows])


def _change_slides(case: Case, arguments: Namespace) -> None:
    workspace = case.workspace
    case.recognise()
    for old, new in arguments.relink:
        member = _member(case, old)
        if not case.relink(member.key, new) and member.key != str(member.path):
            complain(f"{new}: another scan than {old.name}, so it does not get those corrections")
    if arguments.add:
        for path in named_slides(workspace, arguments.add, arguments.mpp):
            workspace.open_slide(path).close()
        case.add(arguments.add)
        lessons.pass_on(case, {})
    elif arguments.mpp:
        named_slides(workspace, [member.path for member in case.members], arguments.mpp)
    removed, included, excluded = (
        {_member(case, path) for path in paths}
        for paths in (arguments.remove, arguments.include, arguments.exclude)
    )
    if both := included & excluded:
        raise UserError(f"{both.pop().path}: it is named by both --include and --exclude")
    for member in removed:
        case.remove(member.key)
    for member in included | excluded:
        case.include(member.key, member in included)


def _kept(draft: Report, arguments: Namespace) -> dict[str, object]:
    """The numbers of the draft that the user lets stand. Only a doubt that is there is settled."""
    kept: dict[str, object] = {}
    for what, topic, value in [
        ("sizes", "sizes", draft.sizes),
        ("rounded", "rounding", draft.percent),
    ]:
        if getattr(arguments, f"keep_{what}"):
            if any(doubt.topic == topic for doubt in draft.doubts):
                kept[f"kept_{what}"] = value
            else:
                complain(f"--keep-{what}: there is no such doubt to settle")
    return kept


def saved_case(workspace: Workspace, name: str) -> Case:
    found = Case.named(workspace, name)
    if found is None:
        raise UserError(f"no case is named {name!r}; `lacpattern case` lists them")
    return found


def _member(case: Case, path: Path) -> Member:
    """By its path, its file's name or the start of its fingerprint. The file need not exist."""
    typed = str(path)
    found = (
        [m for m in case.members if os.path.realpath(m.path) == os.path.realpath(path)]
        or [m for m in case.members if typed in (m.path.name, legible(m.path.name), m.path.stem)]
        or [m for m in case.members if typed in (m.key, _id(m))]
    )
    if not found:
        with contextlib.suppress(UserError), case.workspace.open_slide(path) as slide:
            found = [member for member in case.members if member.key == slide.fingerprint]
    if len(found) > 1 and len({member.path for member in found}) == 1:
        # One file has taken another's place, and the entry that needs mending is the old one.
        found = [member for member in found if member.is_lost(case.workspace)] or found
    if len(found) > 1:
        ids = ", ".join(f"{_id(member)} ({member.path})" for member in found)
        raise UserError(f"{path}: several slides of the case have this name; use one of {ids}")
    if not found:
        raise UserError(f"{path}: no slide of this name in the case")
    return found[0]


def _id(member: Member) -> str:
    return member.key if member.key == str(member.path) else member.key[:8]


def _point_out(case: Case) -> None:
    for member, names in case.in_other_cases().items():
        complain(f"{member.path}: this scan is also in case {', '.join(map(repr, names))}")
    for scene in case.scenes_left_out():
        complain(f"{scene}: this scene of the file is not in the case, and is not counted")


def _mention_sign_offs(pooled: Case) -> None:
    ids = {pooled.workspace.case_of(member.key) for member in pooled.members}
    for case_id in filter(None, ids):
        if signing.versions(Case(pooled.workspace, case_id=case_id)):
            complain(f"this is not the signed report; for that, use --case {case_id[:8]}")
