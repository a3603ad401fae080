"""What a pack holds. It comes from elsewhere, so each value is checked before any is stored."""

from __future__ import annotations

import io
import json
import math
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from napari_lacpattern.classes import Label
from napari_lacpattern.files import readable_up_to
from napari_lacpattern.geometry import MAX_CELLS_A_SIDE, Box
from napari_lacpattern.inference.cells import LABEL_BITS, State
from napari_lacpattern.models.model import ModelInfo
from napari_lacpattern.models.network import Lattice
from napari_lacpattern.report.case import MAX_NAME, MAX_SLIDES
from napari_lacpattern.report.findings import Findings
from napari_lacpattern.report.report import Report
from napari_lacpattern.review import pins
from napari_lacpattern.review.history import Edit
from napari_lacpattern.review.mapper import Lesson
from napari_lacpattern.slide import tissue
from napari_lacpattern.slide.pixel_size import MAX_MPP, MIN_MPP

FORMAT = 1
CONTENTS = "case.json"
MAX_CONTENTS_BYTES = 500_000_000
MAX_BYTES = 20_000_000_000
_MAX_CELLS = (MAX_CELLS_A_SIDE + 1) ** 2
_KEY = "[0-9a-f]{16,64}"


def _usable(lattice: Lattice) -> None:
    """Its key names a folder."""
    is_sized = 1 <= lattice.block * lattice.detail <= 4096 and lattice.block > 0
    if not (re.fullmatch(_KEY, lattice.key) and is_sized and 0.5 <= lattice.cell_um <= 10_000):
        raise ValueError("not a model's lattice")


def _model(text: str) -> str:
    if text:
        for lattice in ModelInfo.model_validate_json(text).lattices:
            _usable(lattice)
    return text


def _findings(text: str) -> str:
    Findings.model_validate_json(text)
    return text


Key = Annotated[str, Field(pattern=f"^{_KEY}$")]
Name = Annotated[str, Field(max_length=MAX_NAME)]
Mpp = Annotated[float, Field(ge=MIN_MPP, le=MAX_MPP)]
Flag = Literal[0, 1]
ModelText = Annotated[str, AfterValidator(_model)]
FindingsText = Annotated[str, AfterValidator(_findings)]
Status = Literal["done", "undone", "discarded"]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", ser_json_bytes="base64", val_json_bytes="base64")


class SlideRow(_Part):
    fingerprint: Key
    mpp: Mpp | None
    model: ModelText | None


class CaseRow(_Part):
    findings: FindingsText


class MemberRow(_Part):
    slide: Key
    included: Flag


class InclusionRow(MemberRow):
    reader: Name


class ReadRow(_Part):
    reader: Name
    findings: FindingsText | None
    inherits: Flag
    blind: Literal["readers", "model"] | None
    state: Name | None
    grade: Literal[1, 2, 3] | None
    changed: Annotated[float, Field(ge=0, le=2**34)] | None


class ReaderSlideRow(_Part):
    slide: Key
    reader: Name
    mpp: Mpp | None
    model: ModelText | None
    inherits: Flag


class EditRow(_Part):
    id: Key
    status: Status | Literal["named"]
    slide: Key
    time: Name
    author: str
    action: str
    target: Name
    details: str
    data: bytes

    @model_validator(mode="after")
    def _decodes(self) -> Self:
        try:
            details = json.loads(self.details) | {}
            if self.target == "model":
                _usable(Lesson.of(Edit("", "", "model", details, self.data)).lattice)
            elif self.target in ("labels", "tissue"):
                self._check_marks(Box(*details["box"]), details["cell_px"])
            elif self.target == "pins":
                pins.read(details)
        except Exception as error:  # Each decoder has errors of its own.
            raise ValueError(f"the edit {self.action[:80]!r} is damaged") from error
        return self

    def _check_marks(self, box: Box, cell_px: float) -> None:
        size = math.prod(box.shape)
        if not (0 < size <= _MAX_CELLS and min(box) >= 0 and 0 < cell_px < 1e6):
            raise ValueError
        values = np.frombuffer(zlib.decompressobj().decompress(self.data, size + 1), np.uint8)
        if values.size != size or not _are_cells(values[values != 255]):
            raise ValueError


class ReaderEditRow(_Part):
    id: Key
    reader: Name
    status: Status


class CheckRow(_Part):
    id: Name
    slides: str
    reader: Name
    started: FiniteFloat
    plan: str


class AnswerRow(_Part):
    check_id: Name
    point: int
    answer: Name


class VisitRow(_Part):
    slide: Key
    reader: Name
    view: str
    seen: bytes


class Rows(_Part):
    slides: list[SlideRow]
    cases: list[CaseRow] = Field(max_length=1)
    case_slides: list[MemberRow]
    reads: list[ReadRow]
    reader_slides: list[ReaderSlideRow]
    reader_inclusions: list[InclusionRow]
    edits: list[EditRow]
    reader_edits: list[ReaderEditRow]
    spot_checks: list[CheckRow]
    spot_answers: list[AnswerRow]
    visits: list[VisitRow]


class SignOff(_Part):
    reader: Name | None
    report: str
    archive: bytes

    @model_validator(mode="after")
    def _holds_only_pictures(self) -> Self:
        Report.model_validate_json(self.report)
        with zipfile.ZipFile(io.BytesIO(self.archive)) as archive:
            entries = archive.infolist()
        if sum(entry.file_size for entry in entries) > MAX_CONTENTS_BYTES or not all(
            re.fullmatch(r"[\w-]+\.(jpg|png)", entry.filename) for entry in entries
        ):
            raise ValueError("it holds other than a report's pictures")
        return self


class Store(_Part):
    """Arrays of the cache. Each block is an entry of the zip file, with just its bytes."""

    mpp: Mpp
    kind: Literal["tissue", "map", "votes"]
    key: str = Field(pattern="^[0-9a-f-]{1,100}$")
    shape: list[Annotated[int, Field(gt=0)]] = Field(min_length=2, max_length=3)
    blocks: list[
        tuple[Annotated[int, Field(ge=0, lt=2**16)], Annotated[int, Field(ge=0, lt=2**16)]]
    ]

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype({"tissue": "?", "map": "u1", "votes": "<u2"}[self.kind])

    @property
    def block_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def entry(self, slide: str, block: tuple[int, int]) -> str:
        return f"{slide}-{self.mpp:.8g}/{self.kind}-{self.key}/{block[0]}.{block[1]}"

    def array(self, data: bytes) -> Any:
        values = np.frombuffer(data, self.dtype).reshape(self.shape)
        if self.kind == "map" and not _are_cells(values):
            raise ValueError("a map has classes that do not exist")
        return values


class PackedSlide(_Part):
    key: Key
    identity: Key
    name: str = Field(pattern=r"^[^/\\\x00]{1,255}$")
    tissue: int = Field(ge=1, le=tissue.VERSION)
    stores: list[Store]


class Version(BaseModel):
    """It is read first, so that a newer pack is refused as that and not as damaged."""

    format: Annotated[int, readable_up_to(FORMAT)]


class Contents(_Part):
    format: int = FORMAT
    id: Key
    name: Name
    slides: list[PackedSlide] = Field(min_length=1, max_length=MAX_SLIDES)
    rows: Rows
    sign_offs: list[SignOff]
    lineages: dict[str, list[str]]

    @model_validator(mode="after")
    def _keeps_to_its_case(self) -> Self:
        rows, keys = self.rows.model_dump(), {slide.key for slide in self.slides}
        named = {
            row.get("slide") or row.get("fingerprint") for each in rows.values() for row in each
        }
        named |= {key for row in self.rows.spot_checks for key in row.slides.split()}
        if (
            named - {None} != keys
            or {row.slide for row in self.rows.case_slides} != keys
            or {row.id for row in self.rows.reader_edits} - {row.id for row in self.rows.edits}
            or {x.check_id for x in self.rows.spot_answers} - {x.id for x in self.rows.spot_checks}
        ):
            raise ValueError("it refers to work that is not its case's")
        if any(s.block_bytes > _MAX_CELLS for slide in self.slides for s in slide.stores):
            raise ValueError("a map is larger than any slide's")
        shapes = {}
        for lattice in self._lattices():
            side = (lattice.block + 2 * lattice.halo) * lattice.detail
            shapes[lattice.key] = [side, side, len(lattice.classes) + 1]
        votes = [store for slide in self.slides for store in slide.stores if store.kind == "votes"]
        if any(store.shape != shapes.get(store.key) for store in votes):
            raise ValueError("its votes do not fit its models")
        return self

    def _lattices(self) -> Iterator[Lattice]:
        for rows in (self.rows.slides, self.rows.reader_slides):
            for text in filter(None, (row.model for row in rows)):
                yield from ModelInfo.model_validate_json(text).lattices
        for edit in self.rows.edits:
            if edit.target == "model":
                yield Lattice.model_validate(json.loads(edit.details)["lattice"])


def _are_cells(values: Any) -> bool:
    return bool(((values & LABEL_BITS < len(Label)) & (values < State.IMPORTED + 16)).all())
