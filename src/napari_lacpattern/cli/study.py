"""`study`, `agreement`, `pack`, `unpack` and `relink`."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence

from napari_lacpattern.app.study import run_study
from napari_lacpattern.cli.cases import saved_case
from napari_lacpattern.cli.console import complain, print_json, print_table, printable
from napari_lacpattern.errors import UserError
from napari_lacpattern.files import require_replaceable, write_export
from napari_lacpattern.handover import finding, packing, unpacking
from napari_lacpattern.progress import Progress
from napari_lacpattern.report.exports.table import csv_bytes
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.study import readers, worklist
from napari_lacpattern.study.agreement import compare
from napari_lacpattern.study.sheet import read_sheet


def study(arguments: Namespace, workspace: Workspace, progress: Progress) -> int:
    out = arguments.out
    if out.suffix.lower() != ".csv":
        raise UserError(f"{out}: the name must end in .csv")
    listed = read_sheet(arguments.sheet)
    if out.exists() and out.samefile(arguments.sheet):
        raise UserError(f"{out}: the table would replace the sheet")
    require_replaceable(out, force=arguments.force)
    options = {key: getattr(arguments, key) for key in ("votes", "device", "scheduler", "coarse")}
    rows = []
    for row in run_study(workspace, listed, arguments.model, progress=progress, **options):
        rows.append(row)
        if row["problem"]:
            complain(f"{row['case']}: {row['problem']}")
    write_export(out, csv_bytes(rows), force=arguments.force)
    columns = ("case", "status", "high_grade", "predominant", "grade", "model_grade")
    print_table([columns, *([row[column] for column in columns] for row in rows)])
    return any(row["problem"] for row in rows)


def agreement(arguments: Namespace, workspace: Workspace, progress: Progress) -> None:
    names, plot = (arguments.first, arguments.second), arguments.plot
    if plot and plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise UserError(f"{plot}: the name must end in .png, .pdf or .svg")
    found = compare(workspace, *names, progress)
    if plot:
        write_export(plot, found.plot(plot.suffix[1:].lower()), force=arguments.force)
    if arguments.json:
        return print_json(found.as_json())
    first, second = map(printable, found.readers)
    print(f"{first} and {second}, on {len(found.results)} case(s)\n")
    kappas = {"grade": found.grade, "predominant": found.predominant}
    rows = [(k, x.cases, _shown([x.value], 2), _shown(x.interval, 2)) for k, x in kappas.items()]
    print_table([("", "cases", "kappa", "95% interval"), *rows])
    print()
    gaps = [
        (
            name,
            _shown([gap["mean"]], 1),
            _shown([gap["mean_absolute"]], 1),
            _shown(gap["limits"], 1),
        )
        for name, gap in found.as_json()["differences"].items()
    ]
    return print_table([(f"{second} less {first}", "mean", "absolute", "95% limits"), *gaps])


def consensus(arguments: Namespace, workspace: Workspace, progress: Progress) -> None:
    case, names = saved_case(workspace, arguments.name), (arguments.first, arguments.second)
    reader = readers.start_consensus(case, *names, progress)
    rows = []
    for member, patch, mm2, *labels in readers.differences(case, *names, progress)[:20]:
        box = " ".join(map(str, patch.box))
        rows.append((member.path.name, f"{mm2:.3f}", *(label.text for label in labels), box))
    print_table([("slide", "mm²", *names, "cells: top left bottom right"), *rows])
    print(printable(f"The consensus is the read of --reader {reader!r}"))


def pack(arguments: Namespace, workspace: Workspace, progress: Progress) -> None:
    case = saved_case(workspace, arguments.name)
    packing.pack(case, arguments.out, force=arguments.force, progress=progress)
    print(printable(f"Wrote {arguments.out}"))


def unpack(arguments: Namespace, workspace: Workspace, progress: Progress) -> None:
    is_blind = arguments.blind or arguments.hide_model
    if is_blind and not workspace.reader:
        raise UserError("unpack: a blind read needs a --reader")
    case, notes = unpacking.unpack(workspace, arguments.file, arguments.slides, progress)
    if is_blind:
        readers.start_blind(case, hide_model=arguments.hide_model)
    for note in notes:
        complain(note)
    worklist.note(case, case.report())
    names = ", ".join(readers.readers_of(case)) or "nobody yet"
    print(printable(f"{case.name}: {len(case.members)} slide(s), read by {names}"))


def relink(arguments: Namespace, workspace: Workspace, progress: Progress) -> int:
    found, lost = finding.relink(workspace, arguments.folder, progress)
    for path in lost:
        complain(f"{path}: not found in {arguments.folder}")
    print(f"Found {len(found)} of {len(found) + len(lost)} missing slide(s)")
    return bool(lost)


def _shown(values: Sequence[float | None] | None, digits: int) -> str | None:
    return " to ".join(f"{x:.{digits}f}" for x in values or () if x is not None) or None
