"""Sign-offs. Each holds all that its report shows, so nothing done afterwards can change it."""

from __future__ import annotations

import io
import zipfile

from napari_lacpattern.errors import UserError
from napari_lacpattern.progress import Progress, silent
from napari_lacpattern.report.case import Case, single_line
from napari_lacpattern.report.document import Document, compile_document
from napari_lacpattern.report.report import Report, Signature
from napari_lacpattern.review.history import now


def obstacles(report: Report) -> list[str]:
    """What the pathologist has yet to settle before signing."""
    unstated = ["State the specimen type."] if report.findings.specimen is None else []
    empty = [] if any(slide.included for slide in report.slides) else ["Include a slide."]
    return [*empty, *report.needs_decision, *unstated]


def sign(
    case: Case,
    name: str,
    reason: str = "",
    *,
    seen: Report | None = None,
    progress: Progress = silent,
) -> Document:
    """Freeze the case as it stands. Signing again makes an amendment, which needs a `reason`.

    `seen` is the report that the pathologist is looking at: nothing else will be signed.
    """
    case.reload()
    name, reason = single_line(name, "the name"), single_line(reason, "the reason")
    version = versions(case) + 1
    if not name:
        raise UserError("a sign-off needs a name")
    if version > 1 and not reason:
        raise UserError(f"{case.name}: already signed; an amendment needs a reason")
    document = compile_document(case, progress, illustrated=True, with_cells=True)
    if unsettled := obstacles(document.report):
        raise UserError(f"{case.name}: cannot be signed yet. {' '.join(unsettled)}")
    if seen and differs(seen, document.report):
        raise UserError(f"{case.name}: it has just changed; check the result and sign again")
    signature = Signature(
        name=name, time=now().replace(microsecond=0), version=version, reason=reason
    )
    report = document.report.model_copy(update={"signature": signature})
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as contents:
        for file, data in document.files.items():
            contents.writestr(file, data)
    case.save()
    row = (case.id, version, report.model_dump_json(), archive.getvalue())
    case.workspace.database.save_or_forget(("INSERT INTO sign_offs VALUES (?, ?, ?, ?)", row))
    return Document(report, document.files)


def versions(case: Case) -> int:
    sql = "SELECT count(*) FROM sign_offs WHERE case_id = ?"
    return int(case.workspace.database.query(sql, case.id)[0][0])


def signed_reports(case: Case) -> list[Report]:
    """Oldest first."""
    sql = "SELECT report FROM sign_offs WHERE case_id = ? ORDER BY version"
    rows = case.workspace.database.query(sql, case.id)
    return [Report.model_validate_json(report) for (report,) in rows]


def signed_document(case: Case, version: int) -> Document:
    sql = "SELECT report, archive FROM sign_offs WHERE case_id = ? AND version = ?"
    for report, archive in case.workspace.database.query(sql, case.id, version):
        with zipfile.ZipFile(io.BytesIO(archive)) as contents:
            files = {name: contents.read(name) for name in contents.namelist()}
        return Document(Report.model_validate_json(report), files)
    raise UserError(f"{case.name}: it has no signed version {version}")


def differs(one: Report, other: Report) -> bool:
    """Whether findings, slides or corrections differ, or areas on which the result rests."""

    def substance(report: Report) -> object:
        edits = {slide.fingerprint: slide.edits for slide in report.slides if slide.included}
        return report.findings, edits, report.findings.percent or report.areas_mm2

    return substance(one) != substance(other)
