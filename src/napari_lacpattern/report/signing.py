"""Sign-offs. Each holds all that its report shows, so nothing done afterwards can change it."""

from __future__ import annotations

import contextlib
import io
import logging
import zipfile
import zlib
from collections.abc import Callable
from typing import NamedTuple

from PIL import Image, ImageDraw

from napari_lacpattern.errors import UserError
from napari_lacpattern.progress import Progress, silent
from napari_lacpattern.report import pictures
from napari_lacpattern.report.case import Case, single_line
from napari_lacpattern.report.document import Document, compile_document
from napari_lacpattern.report.report import Report, Signature
from napari_lacpattern.store import reads, sign_offs
from napari_lacpattern.store.database import DamagedError
from napari_lacpattern.store.edits import now

log = logging.getLogger(__name__)

_BAD_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)
"""Damage can also pass for a compression, a password or an offset."""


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
    """Freeze the case as it stands; see `prepare`."""
    return prepare(case, name, reason, seen=seen, progress=progress).sign()


class Ready(NamedTuple):
    """A sign-off that only has to be stored."""

    document: Document
    store: Callable[[], bool]

    def sign(self) -> Document:
        if not self.store():
            raise _changed(self.document.report.case)
        return self.document


def _changed(name: str) -> UserError:
    return UserError(f"{name}: it has just changed; check the result and sign again")


def prepare(
    case: Case,
    name: str,
    reason: str = "",
    *,
    seen: Report | None = None,
    progress: Progress = silent,
) -> Ready:
    """The slow part of signing, which stores nothing. Signing again needs a `reason`.

    `seen` is the report that the pathologist is looking at: nothing else will be signed.
    Nor is anything signed if the case or one of its slides is changed meanwhile.
    """
    case.recognise()
    database, keys = case.workspace.database, [member.key for member in case.members]
    basis = sign_offs.basis(database, case.id, keys)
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
        raise _changed(case.name)
    signature = Signature(
        name=name, time=now().replace(microsecond=0), version=version, reason=reason
    )
    report = document.report.model_copy(update={"signature": signature})
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as contents:
        for file, data in document.files.items():
            contents.writestr(file, data)
    row = (case.id, report.model_dump_json(), archive.getvalue())

    def is_unchanged() -> bool:
        return sign_offs.basis(database, case.id, keys) == basis

    saving = case.saving()

    def store() -> bool:
        if is_stored := sign_offs.add(database, row, saving, is_unchanged):
            with contextlib.suppress(UserError):  # It is signed, whatever the worklist says.
                reads.note(database, case.id, "signed", report.grade)
        return is_stored

    return Ready(Document(report, document.files), store)


def versions(case: Case) -> int:
    return sign_offs.count(case.workspace.database, case.id)


def signed_reports(case: Case) -> list[Report]:
    """Oldest first. One that is damaged is named in the log, and left out."""
    reports = []
    for version in range(1, versions(case) + 1):
        try:
            reports.append(signed_report(case, version))
        except DamagedError as error:
            log.warning("%s", error)
    return reports


def signed_report(case: Case, version: int) -> Report:
    if not 1 <= version <= versions(case):
        raise UserError(f"{case.name}: it has no signed version {version}")
    try:
        text = sign_offs.report(case.workspace.database, case.id, version)
        return Report.model_validate_json(text)
    except (DamagedError, ValueError) as error:
        cause = f"signed version {version} is damaged; restore the workspace from a backup"
        raise DamagedError(f"{case.name}: {cause}") from error


def signed_document(case: Case, version: int) -> Document:
    """A picture that is damaged is named in the log, and a notice stands in its place."""
    report = signed_report(case, version)
    slides = {slide.fingerprint: slide.name for slide in report.slides if slide.included}
    files: dict[str, bytes] = {}
    names = [f"map-{key}.jpg" for key in slides]
    with contextlib.suppress(DamagedError, *_BAD_ZIP):
        archive = sign_offs.archive(case.workspace.database, case.id, version)
        with zipfile.ZipFile(io.BytesIO(archive)) as contents:
            names = contents.namelist()
            for name in names:
                with contextlib.suppress(*_BAD_ZIP):
                    files[name] = contents.read(name)
    for name in [name for name in names if name not in files]:
        kind, _, subject = name.rpartition(".")[0].partition("-")
        what = f"the {kind} of {slides.get(subject, subject)}"
        log.warning("%s: in signed version %d, %s is damaged", case.name, version, what)
        if name.endswith(".jpg"):
            files[name] = _notice("The signed picture is damaged.")
    return Document(report, files)


def differs(one: Report, other: Report) -> bool:
    """Whether findings, slides, corrections or spot checks differ, or the result's areas."""

    def substance(report: Report) -> object:
        # Not by fingerprint: a signed one stays as it was when a slide proves to have two.
        slides = sorted((s.edits, s.tissue_mm2) for s in report.slides if s.included)
        check = report.spot_check and report.spot_check.model_dump(exclude={"reader"})
        return report.findings, slides, check, report.findings.percent or report.areas_mm2

    return substance(one) != substance(other)


def _notice(text: str) -> bytes:
    picture = Image.new("RGB", (480, 480), "lightgrey")
    ImageDraw.Draw(picture).text((240, 240), text, "black", anchor="mm", font_size=28)
    return pictures.encoded(picture)
