"""The kinds of file that a report is written as. A new kind is one module and one line here."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from napari_lacpattern.errors import UserError
from napari_lacpattern.files import write_export
from napari_lacpattern.report.document import Document
from napari_lacpattern.report.exports import page, table, text


class Export(NamedTuple):
    title: str
    render: Callable[[Document], bytes]
    illustrated: bool = False


EXPORTS = {
    ".pdf": Export("PDF report", page.as_pdf, illustrated=True),
    ".html": Export("Web page", page.as_html, illustrated=True),
    ".csv": Export("Spreadsheet", lambda document: table.as_csv(document.report)),
    ".json": Export("JSON", lambda document: document.report.model_dump_json(indent=2).encode()),
    ".txt": Export("Plain text", lambda document: text.as_text(document.report).encode()),
}


def export_for(path: Path) -> Export:
    if path.suffix.lower() not in EXPORTS:
        raise UserError(f"{path}: the name must end in one of {', '.join(EXPORTS)}")
    return EXPORTS[path.suffix.lower()]


def write_report(document: Document, path: Path, force: bool = False) -> None:
    """Without `force`, somebody's own file at `path` raises `NotReplacedError`."""
    write_export(path, export_for(path).render(document), force=force)
