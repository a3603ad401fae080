"""What a pathologist types about a case. Anything unclear is refused, never guessed."""

from __future__ import annotations

import re
import unicodedata
from argparse import Namespace
from typing import Any

from napari_lacpattern.classes import PATTERNS, Label, find_class
from napari_lacpattern.errors import UserError

_AS_GIVEN = ("specimen", "prior_therapy", "mucinous", "grade_pure_lepidic")
_TYPED = {
    "predominant": "predominant",
    "total_size": "total_size_mm",
    "invasive_size": "invasive_size_mm",
    "site": "site",
    "comment": "comment",
}
_CHOSEN = ("air_spaces", "pleural_invasion", "lymphovascular_invasion", "margins")

_NAME = r"(?P<name>[^\W\d_]+(?:[ _-][^\W\d_]+)*)"
_SHARE = r"(?P<share>< ?5|[0-9]{1,3})(?:\.0+)?(?![0-9]|\.[0-9]) ?(?:%|percent\b)?"
_LINK = r" ?(?:[=:]|[-–] )? ?"
_PAIRS = [
    re.compile(rf" ?{pair} ?", re.IGNORECASE)
    for pair in (rf"{_NAME}{_LINK}\(?{_SHARE}\)?", rf"{_SHARE}{_LINK}{_NAME}")
]


def stated(arguments: Namespace) -> dict[str, Any]:
    """The changes to a case's findings."""
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    changes = {name: given[name] for name in _AS_GIVEN if name in given}
    for option, field in _TYPED.items():
        if option in given:
            changes[field] = None if _is_none(given[option]) else given[option]
    for name in filter(given.get, _CHOSEN):
        changes[name] = None if _is_none(given[name]) else given[name].replace("-", " ")
    if "looked_for" in given:
        changes["looked_for"] = _patterns(", ".join(given["looked_for"]))
    if "percent" in given:
        changes |= _percentages(", ".join(given["percent"]))
    return changes


def _patterns(text: str) -> list[Label]:
    items = [] if _is_none(text) else _items(text)
    names = [name for item in items for name in ([item] if find_class(item) else item.split())]
    return sorted({_pattern(name, "--looked-for") for name in names})


def _percentages(text: str) -> dict[str, Any]:
    if _is_none(text):
        return {"percent": None, "present_below_5": []}
    shares: dict[Label, str] = {}
    for item in _items(text):
        for pair in _pairs(item):
            if (label := _pattern(pair["name"], "--percent")) in shares:
                raise UserError(f"--percent: {pair[0].strip()!r} gives {label.text} a second time")
            shares[label] = pair["share"]
    traces = [label for label, share in shares.items() if "<" in share]
    percent = {label: 0 if label in traces else int(share) for label, share in shares.items()}
    return {"percent": percent, "present_below_5": traces}


def _pairs(item: str) -> list[re.Match[str]]:
    """Between two commas, either all names come before their shares, or all come after."""
    for order in _PAIRS:
        pairs = list(order.finditer(item))
        if "".join(pair[0] for pair in pairs) == item:
            return pairs
    raise UserError(
        f"--percent: {item!r} is not a pattern and its share, such as solid=15 or solid=<5"
    )


def _pattern(name: str, option: str) -> Label:
    label = find_class(name)
    if label is None or label not in PATTERNS:
        known = ", ".join(pattern.text for pattern in PATTERNS)
        raise UserError(f"{option}: {name!r} is not a growth pattern; use one of {known}")
    return label


def _items(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKC", text)
    items = re.split(r"[,;/+&\n]|\band\b", plain, flags=re.IGNORECASE)
    return [" ".join(item.split()).removesuffix(".") for item in items if item.strip()]


def _is_none(text: str) -> bool:
    return text.strip().lower() in ("", "none")
