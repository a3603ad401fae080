"""What the pathologist states about a case. It has the last word over the map."""

from __future__ import annotations

import math
import unicodedata
from typing import Any, Literal, NamedTuple, Self

from pydantic import (
    BaseModel,
    Field,
    FiniteFloat,
    ValidationError,
    field_validator,
    model_validator,
)

from napari_lacpattern.classes import PATTERNS, ClassName, Label
from napari_lacpattern.errors import UserError, legible, one_line
from napari_lacpattern.report.rules import ICD_O, STEP

MAX_SIZE_MM = 500
MAX_SITE, MAX_COMMENT = 100, 2000

Presence = Literal["present", "not seen", "cannot tell"]
Margins = Literal["clear", "involved", "cannot tell"]
STATED = {
    "site": "Site",
    "air_spaces": "Spread through air spaces",
    "pleural_invasion": "Pleural invasion",
    "lymphovascular_invasion": "Lymphovascular invasion",
    "margins": "Margins",
    "comment": "Comment",
}
"""The titles of the findings that no map can tell. They change no number."""


class Line(BaseModel, frozen=True):
    """A ruler's line. It is kept in pixels, so its length follows the slide's pixel size."""

    slide: str
    start_px: tuple[FiniteFloat, FiniteFloat]
    end_px: tuple[FiniteFloat, FiniteFloat]

    def length_mm(self, mpp: float) -> float:
        return round(math.dist(self.start_px, self.end_px) * mpp / 1000, 1)


class Sizes(NamedTuple):
    total_mm: float
    invasive_mm: float
    lepidic_percent: int


class Findings(BaseModel, frozen=True, extra="forbid"):
    specimen: Literal["resection", "biopsy"] | None = None
    prior_therapy: bool = False
    mucinous: bool | None = None
    percent: dict[ClassName, int] | None = None
    """Final percentages, in place of those from the map."""
    present_below_5: tuple[ClassName, ...] = ()
    """Goes with `percent`."""
    kept_rounded: dict[ClassName, int] | None = None
    """A proposal that is to stand against the measured shares. It lapses when that changes."""
    predominant: ClassName | None = None
    """Settles a tie. It is ignored once the percentages leave no such choice."""
    looked_for: tuple[ClassName, ...] = ()
    """Patterns that the model lacks, for which the pathologist has searched the slides."""
    grade_pure_lepidic: bool | None = None
    total_size_mm: float | None = Field(default=None, gt=0, le=MAX_SIZE_MM)
    invasive_size_mm: float | None = Field(default=None, ge=0, le=MAX_SIZE_MM)
    invasive_line: Line | None = None
    """Stating either this or `invasive_size_mm` takes the other back."""
    kept_sizes: Sizes | None = None
    """Sizes that are to stand against the lepidic share. It lapses when any of them changes."""
    site: str | None = Field(default=None, max_length=MAX_SITE)
    air_spaces: Presence | None = None
    pleural_invasion: Presence | None = None
    lymphovascular_invasion: Presence | None = None
    margins: Margins | None = None
    comment: str | None = Field(default=None, max_length=MAX_COMMENT)

    def updated(self, **changes: Any) -> Self:
        if changes.get("invasive_line"):
            changes = {"invasive_size_mm": None} | changes
        elif "invasive_size_mm" in changes:
            changes = {"invasive_line": None} | changes
        try:
            return self.model_validate(self.model_dump() | changes)
        except ValidationError as error:
            raise UserError(one_line(error).replace("_mm:", ":").replace("_", " ")) from error

    @field_validator("total_size_mm", "invasive_size_mm", mode="before")
    @classmethod
    def _as_typed(cls, size: object) -> object:
        """`12,5` and `12.5 mm` are both 12.5."""
        if isinstance(size, str):
            text = unicodedata.normalize("NFKC", size).lower().replace(",", ".")
            return text.strip().removesuffix("mm").strip() or None
        return size

    @field_validator("site", "comment", mode="before")
    @classmethod
    def _on_one_line(cls, words: object) -> object:
        """A line of its own could pass for another finding."""
        return legible(" ".join(words.split())) or None if isinstance(words, str) else words

    @field_validator("percent")
    @classmethod
    def _in_steps(cls, percent: dict[Label, int] | None) -> dict[Label, int] | None:
        if percent is None:
            return None
        for label, value in percent.items():
            if label not in PATTERNS:
                raise ValueError(f"{label.text} is not a growth pattern")
            if value < 0 or value % STEP:
                raise ValueError(f"{label.text} {value} is not a step of {STEP}")
        if sum(percent.values()) != 100:
            raise ValueError(f"the total is {sum(percent.values())}, not 100")
        return {label: percent.get(label, 0) for label in PATTERNS}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.predominant and self.predominant not in ICD_O:
            raise ValueError(f"{self.predominant.text} does not name a subtype")
        if self.invasive_line and self.invasive_size_mm is not None:
            raise ValueError("the invasive size is both typed and drawn")
        if self.total_size_mm and (self.invasive_size_mm or 0) > self.total_size_mm:
            raise ValueError("the invasive size is larger than the total size")
        return self
