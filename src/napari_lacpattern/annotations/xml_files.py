"""What the XML formats share."""

from __future__ import annotations

import re
from collections.abc import Iterable
from xml.etree.ElementTree import Element, ParseError, indent, tostring

import numpy as np
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from napari_lacpattern.annotations.shapes import Points


def root_signature(tag: bytes) -> re.Pattern[bytes]:
    """Matches a file whose first element, after any declaration and comments, is `tag`."""
    return re.compile(rb"(?:[^<]|<[?!])*+<%b[\s/>]" % tag)


def parse(data: bytes) -> Element:
    try:
        root: Element = fromstring(data)
    except DefusedXmlException as error:
        raise ValueError("XML entities are not allowed") from error
    except (ParseError, LookupError) as error:  # LookupError: an unknown encoding
        raise ValueError(f"not valid XML: {error}") from error
    if root.tag.startswith("{"):  # no search would find its elements
        raise ValueError("XML namespaces are not supported")
    return root


def number(element: Element, attribute: str, default: str = "") -> float:
    text = element.get(attribute, default)
    try:
        # In some locales the programs write decimal commas. They never group thousands.
        return float(text.replace(",", "."))
    except ValueError:
        raise ValueError(f"<{element.tag}> has no number in {attribute}: {text!r:.60}") from None


def points_of(vertices: Iterable[Element]) -> Points:
    pairs = [(number(vertex, "X"), number(vertex, "Y")) for vertex in vertices]
    return np.array(pairs, dtype=float).reshape(-1, 2)


def position(x: float, y: float) -> dict[str, str]:
    """A vertex's attributes, in full: rounding could make outlines that touch cross."""
    return {"X": str(x).removesuffix(".0"), "Y": str(y).removesuffix(".0")}


def as_text(words: str) -> str:
    """XML has no way to write control characters."""
    return "".join(letter if letter.isprintable() else " " for letter in words)


def serialise(root: Element) -> bytes:
    indent(root, space="\t")
    return tostring(root) + b"\n"
