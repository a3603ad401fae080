"""Reading the spreadsheet that lists a study's slides."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

import charset_normalizer

from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.report.case import MAX_SLIDES, single_line
from napari_lacpattern.slide.formats import file_of
from napari_lacpattern.slide.pixel_size import parse_mpp

MAX_BYTES = 50_000_000
MAX_ROWS = 100_000
_MAX_COLUMNS = 200
_HEADINGS = {
    "case": "case|caseid|casename|casenumber|caseno",
    "slide": "slides?|slidepath|slidefile",
    "specimen": "specimen|specimentype",
    "mpp": "mpp|mpp.?mpx|mpp.?m",
}

Rows = list[list[Any]]


@dataclass
class Listed:
    """A case as a sheet gives it. Each slide has its pixel size, or None for the file's own."""

    name: str
    slides: dict[Path, float | None] = field(default_factory=dict)
    specimen: str | None = None


def read_sheet(path: Path) -> list[Listed]:
    """In the sheet's order. What is ambiguous is refused; a slide that is missing is not."""
    rows = _table_in(path)
    start = next(number for number, row in enumerate(rows, 1) if _is_header(row))
    header = [_heading(cell) for cell in rows[start - 1]]
    if twice := [name for name in _HEADINGS if header.count(name) > 1]:
        raise UserError(f"{path}: row {start}: two columns are named {twice[0]}")
    cases: dict[str, Listed] = {}
    typed: dict[Path, str] = {}
    for number, row in enumerate(rows[start:], start + 1):
        try:
            if any(str(cell or "").strip() for cell in row[len(header) :]):
                raise UserError(
                    "it has more cells than the header; put values with commas in quotes"
                )
            cells = {
                name: _text(cell, name) for name, cell in zip(header, row, strict=False) if name
            }
            if (cells.get("case") or cells.get("slide")) and not _is_header(row):
                _take(cells, cases, typed, path.absolute().parent)
        except UserError as error:
            raise UserError(f"{path}: row {number}: {error}") from error
    if not cases:
        raise UserError(f"{path}: it lists no slides")
    return list(cases.values())


def _take(
    cells: dict[str, str], cases: dict[str, Listed], typed: dict[Path, str], folder: Path
) -> None:
    name, slide = single_line(cells.get("case", ""), "the case's name"), cells.get("slide", "")
    name = unicodedata.normalize("NFC", name)
    if not (name and slide):
        raise UserError(f"{slide!r} has no case" if slide else f"case {name!r} has no slide")
    case = cases.setdefault(_plain(name), Listed(name))
    if case.name != name:
        raise UserError(f"{name!r} and {case.name!r} differ only in letter case")
    specimen, mpp = (_unless_missing(cells.get(column, "")) for column in ("specimen", "mpp"))
    if specimen not in (None, "resection", "biopsy"):
        raise UserError(f"the specimen {specimen!r} is neither resection nor biopsy")
    if specimen and case.specimen not in (None, specimen):
        raise UserError(f"case {name!r} is both a resection and a biopsy")
    case.specimen = case.specimen or specimen
    path, size = _locate(slide, folder), parse_mpp(mpp) if mpp else None
    if PureWindowsPath(slide).drive and typed.setdefault(path, slide).lower() != slide.lower():
        raise UserError(f"{slide} and {typed[path]} would both be {path}")
    if size and case.slides.get(path) not in (None, size):
        raise UserError(f"{slide} has two pixel sizes")
    case.slides[path] = size or case.slides.get(path)
    if len(case.slides) > MAX_SLIDES:
        raise UserError(f"a case has at most {MAX_SLIDES} slides")


def _unless_missing(text: str) -> str | None:
    return None if _plain(text) in ("", "na", "n/a", "#n/a", "nan", "null", "-") else _plain(text)


def _plain(text: str) -> str:
    """A Mac spells accents with two characters, and some keyboards type wide letters."""
    return unicodedata.normalize("NFKC", text).casefold()


def _locate(text: str, folder: Path) -> Path:
    """A Windows path is read as Windows would. With its drive gone, its end is sought here."""
    text = text.strip('"')  # Explorer's "Copy as path" adds them.
    if not text.isprintable() or max(map(len, re.split(r"[\\/]", text))) > 255:
        raise UserError(f"{text[:80]!r} is not a file's name")
    if file_of(folder / text).exists():
        return folder / text
    windows = PureWindowsPath(text)
    parts = windows.parts[1:] if windows.drive else Path(windows.as_posix()).parts
    for start in range(len(parts) if windows.drive else 1):
        found = folder
        for part in parts[start:]:
            found = _in_any_case(found, part)
        if file_of(found).exists():
            return found
    return folder / windows.as_posix()


def _in_any_case(folder: Path, name: str) -> Path:
    if (folder / name).exists():
        return folder / name
    alike = [path for path in folder.glob("*") if _plain(path.name) == _plain(name)]
    if len(alike) > 1:
        raise UserError(f"several files in {folder} are named {name}, but for letter case")
    return alike[0] if alike else folder / name


def _heading(cell: object) -> str | None:
    letters = re.sub(r"[\W_]", "", _plain(str(cell)))
    return next((name for name, known in _HEADINGS.items() if re.fullmatch(known, letters)), None)


def _is_header(row: list[Any]) -> bool:
    return {"case", "slide"} <= set(map(_heading, row))


def _text(cell: object, column: str) -> str:
    if cell is None or (isinstance(cell, str | int | float) and not isinstance(cell, bool)):
        return "" if cell is None else str(cell).strip()
    raise UserError(f"the spreadsheet has turned the {column} into {cell}; format it as text")


def _table_in(path: Path) -> Rows:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path}: larger than {MAX_BYTES // 10**6} MB")
        if path.suffix.lower() not in (".csv", ".tsv", ".txt", ".xlsx", ".xlsm"):
            raise UserError(f"{path}: save the sheet as .csv or .xlsx")
        tables = _worksheets(path) if path.suffix.lower().startswith(".xls") else _splits(path)
        found = [rows for rows in tables if any(map(_is_header, rows[:100]))]
    except UserError:
        raise
    except Exception as error:  # On a damaged workbook, openpyxl raises almost anything.
        raise UserError(f"{path}: cannot be read: {one_line(error)}") from error
    if not found:
        raise UserError(f"{path}: no row names the columns case and slide")
    if len(found) > 1:
        raise UserError(f"{path}: several of its sheets have the columns case and slide")
    if len(found[0]) > MAX_ROWS:
        raise UserError(f"{path}: more than {MAX_ROWS:,} rows")
    return found[0]


def _splits(path: Path) -> Iterator[Rows]:
    """Only the right separator gives the header."""
    encodings = ["utf_8", "utf_16", "cp1252"]
    text = charset_normalizer.from_path(path, cp_isolation=encodings, threshold=1).best()
    for separator in ",;\t|":
        lines = io.StringIO(str(text or "").lstrip("\ufeff"), newline="")
        yield list(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def _worksheets(path: Path) -> Iterator[Rows]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
            raise UserError(f"{path}: larger than {MAX_BYTES // 10**6} MB when unpacked")
    for sheet in openpyxl.load_workbook(path, data_only=True).worksheets:
        if sheet.sheet_state != "visible":
            continue
        if sheet.max_row > MAX_ROWS:
            raise UserError(f"{path}: more than {MAX_ROWS:,} rows")
        cells = sheet.iter_rows(max_col=min(sheet.max_column, _MAX_COLUMNS))
        rows = [[_as_shown(cell) for cell in row] for row in cells]
        for merged in sheet.merged_cells.ranges:  # One case beside its several slides.
            if merged.min_col <= _MAX_COLUMNS:
                for row in rows[merged.min_row : merged.max_row]:
                    row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
        yield rows


def _as_shown(cell: Any) -> object:
    """The number 7 in the format 000 is the case 007."""
    if type(cell.value) is int and re.fullmatch("0+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return cell.value
