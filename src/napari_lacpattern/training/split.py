"""Holding out whole cases or slides."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from napari_lacpattern.classes import CLASSES, Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.progress import Progress, tracked
from napari_lacpattern.review.totals import count
from napari_lacpattern.training.fields import Field

VALIDATION_SHARE = 0.2

Survey = dict[Field, dict[Label, float]]
"""The labelled mm² of each class, for the fields that have any."""


class Split(NamedTuple):
    training: list[Field]
    held_out: list[Field]
    classes: set[Label]
    """Those that the training fields have."""


def survey(fields: Sequence[Field], progress: Progress) -> Survey:
    found = {}
    for field in tracked(fields, "Reading labels", progress):
        with field.open() as labelled:
            areas = count(labelled.labels) * labelled.grid.cell_mm2
        if present := {label: float(areas[label]) for label in CLASSES if areas[label]}:
            found[field] = present
    return found


def classes_of(areas: Survey, known: Collection[Label] = ()) -> tuple[Label, ...]:
    """The labelled classes and, if there is any, the `known` ones."""
    return trainable(label for by_class in areas.values() for label in (*by_class, *known))


def trainable(labels: Iterable[int]) -> tuple[Label, ...]:
    """The classes among `labels`, which must be two or more."""
    classes = tuple(sorted({Label(label) for label in labels}))
    if len(classes) < 2:
        found = f"only {classes[0].text}" if classes else "none"
        raise UserError(f"training needs labels of at least two classes, and the data has {found}")
    return classes


def hold_out(
    classes: Mapping[Field, Collection[Label]],
    share: float,
    seed: int,
    *,
    insist: bool = False,
    known: Collection[Label] = (),
    avoid: Collection[str] = (),
) -> Split:
    """Hold out about `share` of the groups, but never the last one that has some class.

    With `insist`, one group is held out even so, if two classes remain with the `known` ones.
    Groups with a slide in `avoid` are taken last.
    """
    of_group: dict[str, set[Label]] = defaultdict(set)
    for field, labels in classes.items():
        of_group[field.group].update(labels)
    holders = Counter(label for labels in of_group.values() for label in labels)
    avoided = {field.group for field in classes if field.names & set(avoid)}
    order: list[str] = np.random.default_rng(seed).permutation(sorted(of_group)).tolist()
    order.sort(key=avoided.__contains__)

    def lost_with(group: str) -> int:
        return sum(holders[label] == 1 for label in of_group[group])

    wanted = max(1, round(share * len(order))) if share else 0
    held: set[str] = set()
    scored: set[Label] = set()
    for for_a_new_class in (True, False):
        for group in order:
            is_wanted = len(held) < wanted and not (for_a_new_class and of_group[group] <= scored)
            if is_wanted and group not in held and not lost_with(group):
                held.add(group)
                scored |= of_group[group]
                holders.subtract(of_group[group])
    if insist and order and not held:
        cheapest = min(order, key=lost_with)
        left = {
            label for label, groups in holders.items() if groups > (label in of_group[cheapest])
        }
        if left and len(left | set(known)) >= 2:
            held.add(cheapest)
            holders.subtract(of_group[cheapest])
    return Split(
        [field for field in classes if field.group not in held],
        [field for field in classes if field.group in held],
        {label for label, groups in holders.items() if groups},
    )
