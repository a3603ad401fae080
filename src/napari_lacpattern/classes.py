"""The classes of the map: ids, names, aliases and colours. No other module lists them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from enum import IntEnum
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer


class Label(IntEnum):
    """A class. The ids are stored in workspaces, models and data sets, so they never change."""

    UNLABELLED = 0
    LEPIDIC = 1
    ACINAR = 2
    PAPILLARY = 3
    MICROPAPILLARY = 4
    SOLID = 5
    CRIBRIFORM = 6
    NON_TUMOUR = 7
    MUCINOUS = 8
    TUMOUR = 9
    EXCLUDED = 10

    @property
    def text(self) -> str:
        """The name in files and on the command line."""
        return self.name.lower().replace("_", "-")

    @property
    def title(self) -> str:
        """The name in the window and in reports."""
        return "Tumour, pattern unclear" if self is Label.TUMOUR else self.text.capitalize()

    @property
    def colour(self) -> str:
        return _COLOURS[self]

    @property
    def rgb(self) -> tuple[int, int, int]:
        red, green, blue = bytes.fromhex(self.colour[1:])
        return red, green, blue


CLASSES = tuple(label for label in Label if label)
PATTERNS = CLASSES[:6]
HIGH_GRADE = (Label.SOLID, Label.MICROPAPILLARY, Label.CRIBRIFORM)
TUMOUR_CLASSES = (*PATTERNS, Label.MUCINOUS, Label.TUMOUR)

# None is pink or purple, as H&E is. Lightness differs as well as hue, for colour-blind readers.
_COLOURS = {
    Label.UNLABELLED: "#000000",
    Label.LEPIDIC: "#4dd8ff",
    Label.ACINAR: "#0040ff",
    Label.PAPILLARY: "#00a878",
    Label.MICROPAPILLARY: "#fff200",
    Label.SOLID: "#c80000",
    Label.CRIBRIFORM: "#ff9500",
    Label.NON_TUMOUR: "#d8f0d8",
    Label.MUCINOUS: "#006070",
    Label.TUMOUR: "#6b5b00",
    Label.EXCLUDED: "#101010",
}

_ALIASES = {
    Label.LEPIDIC: "lep, lp",
    Label.ACINAR: "ac, aci, acn, acinary",
    Label.PAPILLARY: "pap",
    Label.MICROPAPILLARY: "mp, mip, mpp, micropap",
    Label.SOLID: "so, sol",
    Label.CRIBRIFORM: "cr, cri, crib, cribiform, complex glandular, complex glands, fused glands",
    Label.NON_TUMOUR: "nt, no tumour, not tumour, non-neoplastic, non-cancer, benign, normal, "
    "normal lung, stroma",
    Label.MUCINOUS: "muc, invasive mucinous",
    Label.TUMOUR: "tumour pattern unclear, cancer, carcinoma, adenocarcinoma, malignant",
    Label.EXCLUDED: "exclude, ignore, artefact, artifact, necrosis, stas",
}


def has_patterns(classes: Iterable[Label]) -> bool:
    return any(label in PATTERNS for label in classes)


def _spelling(name: str) -> str:
    letters = re.sub(r"[\W_]+", "", name.casefold()).replace("tumor", "tumour")
    return re.sub(r"(growth)?pattern$", "", letters)


_BY_SPELLING = {
    _spelling(name): label
    for label, aliases in _ALIASES.items()
    for name in (label.text, *aliases.split(","))
}


def find_class(name: str) -> Label | None:
    """The class that `name` means, in any letter case or common spelling. Never a guess."""
    return _BY_SPELLING.get(_spelling(name))


def parse_class(name: str) -> Label:
    """Like `find_class`, but an unknown name is a ValueError that lists the known ones."""
    label = find_class(name)
    if label is None:
        known = ", ".join(label.text for label in CLASSES)
        raise ValueError(f"{name!r} is not a class; use one of {known}")
    return label


ClassName = Annotated[
    Label,
    BeforeValidator(lambda name: name if isinstance(name, Label) else parse_class(str(name))),
    PlainSerializer(lambda label: label.text, when_used="json"),
]
"""A class as a field of a JSON file, where it is written by name."""
