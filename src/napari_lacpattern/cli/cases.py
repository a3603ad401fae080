"""`report`, `case` and `sign`."""

from __future__ import annotations

import re
from argparse import Namespace
from pathlib import Path
from typing import Any

from napari_lacpattern.classes import find_class
from napari_lacpattern.cli.console import complain, print_json, print_table
from napari_lacpattern.cli.inputs import named_slides
from napari_lacpattern.errors import UserError
from napari_lacpattern.progress import Progress
from napari_lacpattern.report import signing
from napari_lacpattern.report.case import Case, single_line
from napari_lacpattern.report.document import compile_document
from napari_lacpattern.report.exports import export_for, write_report
from napari_lacpattern.report.exports.text import as_text
from napari_lacpattern.review.workspace import Workspace

_AS_GIVEN = ("specimen", "prior_therapy", "mucinous", "grade_pure_lepidic")


def report(arguments: Namespace, workspace: Workspace, progress: Progress) -> None:
    if bool(arguments.slides) == bool(arguments.case):
        raise UserError("report: name either slides or a --case")
    illustrated = bool(arguments.out and export_for(arguments.out).illustrated)
    if arguments.case:
        case = _saved(workspace, arguments.case)
    else:
        case = Case.pooling(workspace, named_slides(workspace, arguments.slides, arguments.mpp))
    version = signing.versions(case) if arguments.version is None else arguments.version
    if version:
        document = signing.signed_document(case, version)
    else:
        document = compile_document(case, progress, illustrated=illustrated)
    if arguments.slides:
        for member, slide in zip(case.members, document.report.slides, strict=True):
            if slide.problem and slide.mpp is None:
                raise UserError(f"{member.path}: {slide.problem}")
        _mention_sign_offs(case)
    if arguments.out:
        write_report(document, arguments.out)
    if arguments.json:
        print_json(document.report.model_dump(mode="json"))
    elif not arguments.out:
        print(as_text(document.report), end="")


def case(arguments: Namespace, workspace: Workspace, progress: Progress) -> None:
    if arguments.name is None:
        rows = [
            (c.id[:8], c.name, len(c.members), signing.versions(c)) for c in Case.all(workspace)
        ]
        return print_table([("id", "name", "slides", "signed versions"), *rows])
    if arguments.add:
        if not (name := single_line(arguments.name, "the case's name")):
            raise UserError("case: the name is empty")
        found = Case.named(workspace, name) or Case(workspace, name)
    else:
        found = _saved(workspace, arguments.name)
    changes = _findings(arguments)
    found.findings.updated(**changes)  # Refuse bad values before anything is changed.
    if arguments.add:
        for path in named_slides(workspace, arguments.add, arguments.mpp):
            workspace.open_slide(path).close()
        found.add(arguments.add)
    for path in arguments.remove:
        found.remove(_key(found, path))
    for path in arguments.include + arguments.exclude:
        found.include(_key(found, path), path in arguments.include)
    if changes:
        found.state(**changes)
    draft = compile_document(found, progress).report
    if found.findings.predominant not in (None, draft.predominant) and not draft.doubts:
        complain("--predominant settles only a tie, and there is none")
    if signed := signing.versions(found):
        complain(f"this is a draft; signed version {signed} stands until you sign again")
    return print(as_text(draft), end="")


def sign(arguments: Namespace, workspace: Workspace, progress: Progress) -> None:
    found = _saved(workspace, arguments.name)
    document = signing.sign(found, arguments.by, arguments.reason, progress=progress)
    print(as_text(document.report), end="")


def _saved(workspace: Workspace, name: str) -> Case:
    found = Case.named(workspace, name)
    if found is None:
        raise UserError(f"no case is named {name!r}; `lacpattern case` lists them")
    return found


def _key(case: Case, path: Path) -> str:
    keys = [m.key for m in case.members if m.path == path.absolute()]
    keys = keys or [m.key for m in case.members if m.path.name == str(path)]
    if len(keys) != 1:
        raise UserError(
            f"{path}: {'several slides' if keys else 'no slide'} of this name in the case"
        )
    return keys[0]


def _mention_sign_offs(pooled: Case) -> None:
    ids = {pooled.workspace.case_of(member.key) for member in pooled.members}
    for case_id in filter(None, ids):
        if signing.versions(Case(pooled.workspace, case_id=case_id)):
            complain(f"this is not the signed report; for that, use --case {case_id[:8]}")


def _findings(arguments: Namespace) -> dict[str, Any]:
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    changes = {name: given[name] for name in _AS_GIVEN if name in given}
    typed = {
        "predominant": "predominant",
        "total_size": "total_size_mm",
        "invasive_size": "invasive_size_mm",
    }
    for option, field in typed.items():
        if option in given:
            changes[field] = None if _is_none(given[option]) else given[option]
    if "looked_for" in given:
        changes["looked_for"] = [] if _is_none(given["looked_for"]) else _items(given["looked_for"])
    if "percent" in given:
        changes |= _percentages(given["percent"])
    return changes


def _percentages(text: str) -> dict[str, Any]:
    if _is_none(text):
        return {"percent": None, "present_below_5": []}
    percent: dict[str, int] = {}
    traces = []
    for item in _items(text):
        match = re.fullmatch(r"(.+?)\s*[=:]?\s*(<\s*5|\d+)\s*%?", item)
        if match is None or find_class(match[1]) in map(find_class, percent):
            raise UserError(f"--percent: {item!r} is not a new PATTERN=N, such as solid=15")
        percent[match[1]] = 0 if "<" in match[2] else int(match[2])
        traces += [match[1]] * ("<" in match[2])
    return {"percent": percent, "present_below_5": traces}


def _items(text: str) -> list[str]:
    return [item.strip() for item in re.split("[,;]", text) if item.strip()]


def _is_none(text: str) -> bool:
    return text.strip().lower() in ("", "none")
