"""From the labels in a file to classes, without guessing and without dropping any."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from napari_lacpattern.classes import Label, find_class
from napari_lacpattern.errors import UserError

_MAX_LISTED = 20


class UnknownLabelsError(UserError):
    """The user has to choose a class for each of `labels`, or choose to skip it."""

    def __init__(self, labels: Iterable[str]) -> None:
        self.labels = list(labels)
        super().__init__(self.labels)

    def __str__(self) -> str:
        return f"no class is known for {_listed(self.labels)}"


def map_labels(
    labels: Iterable[str], chosen: Mapping[str, Label | None]
) -> dict[str, Label | None]:
    """Each label's class: the chosen one (None to skip the label), else the one that it names."""
    labels = list(dict.fromkeys(labels))
    present = {_folded(label) for label in labels}
    if absent := [label for label in chosen if _folded(label) not in present]:
        raise UserError(f"no label {_listed(absent)} in the file; it has {_listed(labels)}")

    chosen_folded = {_folded(label): choice for label, choice in chosen.items()}
    classes: dict[str, Label | None] = {}
    for label in labels:
        if _folded(label) in chosen_folded:
            # The exact spelling comes first, so that "A" and "a" can be told apart.
            classes[label] = chosen.get(label, chosen_folded[_folded(label)])
        elif (named := find_class(label)) is not None:
            classes[label] = named
    if unknown := [label for label in labels if label not in classes]:
        raise UnknownLabelsError(unknown)
    return classes


def _folded(label: str) -> str:
    return label.strip().casefold()


def _listed(labels: Sequence[str]) -> str:
    shown = ", ".join(repr(label) if label else "'' (no label)" for label in labels[:_MAX_LISTED])
    more = len(labels) - _MAX_LISTED
    return f"{shown} and {more} more" if more > 0 else shown or "none"
