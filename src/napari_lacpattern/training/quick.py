"""The `quick` recipe: a linear head on a frozen, pretrained encoder."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_lacpattern.classes import Label, has_patterns
from napari_lacpattern.inference.analysis import FeatureSource, in_parallel
from napari_lacpattern.models.kinds.dense import CLOSE_UP, DenseNetwork
from napari_lacpattern.models.kinds.encoder import DEFAULT_ENCODER, Encoder
from napari_lacpattern.models.kinds.head import Head, fit_head
from napari_lacpattern.progress import Progress, silent, tracked
from napari_lacpattern.review.examples import Examples, sample
from napari_lacpattern.review.totals import classes_in, count
from napari_lacpattern.training.fields import Field, Labelled
from napari_lacpattern.training.metrics import Confusion
from napari_lacpattern.training.options import Options
from napari_lacpattern.training.split import VALIDATION_SHARE, hold_out, trainable
from napari_lacpattern.training.variants import Variant

PENALTY = 0.01  # Chosen by benchmarks/quick_recipe.py, which cross-validates.
_CELLS_A_CLASS = 12_000
_BLOCKS_A_CLASS = 64
_VARIED_CELLS, _VARIED_BLOCKS = 12_000, 24  # For each turn, over all the fields and classes.
_VARIED_FIELDS = 200  # So many are given one turn each, and under half as many all three.


class Gathered(NamedTuple):
    field: Field
    plain: Examples
    varied: list[Examples]
    """Turned, cut and restained. They are fitted to, but never scored."""
    class_mm2: NDArray[np.floating]
    """The labelled area, by class id."""


def view_for(
    classes: Collection[Label], options: Options, close_up: dict[str, Any]
) -> dict[str, Any]:
    is_about_cells = not options.encoder and not has_patterns(classes)
    chosen = {"mpp": options.encoder_mpp} if options.encoder_mpp else {}
    return close_up | chosen if is_about_cells else chosen


def encoder_for(classes: Collection[Label], options: Options) -> Encoder:
    view = view_for(classes, options, CLOSE_UP)
    return Encoder.pretrained(options.encoder or DEFAULT_ENCODER, options.device, **view)


def gather(
    fields: Sequence[Field], encoder: Encoder, progress: Progress, *, vary: bool = True
) -> list[Gathered]:
    gathered, within = [], progress if len(fields) == 1 else silent
    for number, field in enumerate(tracked(fields, "Reading examples", progress)):
        with field.open() as labelled:
            slide, grid, labels, cache, _ = labelled
            examples = sample(
                FeatureSource(slide, encoder, cache),
                grid,
                labels,
                cells_a_class=max(16, _CELLS_A_CLASS // len(fields)),
                blocks_a_class=max(4, _BLOCKS_A_CLASS // len(fields)),
                progress=within,
            )
            if examples:
                varied = _varied(labelled, encoder, number, len(fields), within) if vary else []
                gathered.append(Gathered(field, examples, varied, count(labels) * grid.cell_mm2))
    return gathered


def _varied(
    labelled: Labelled, encoder: Encoder, number: int, fields: int, progress: Progress
) -> list[Examples]:
    """Examples of one of so many fields, in its variants. No cache holds their features."""
    slide, grid, labels, *_ = labelled
    shares = fields * max(2, len(classes_in(labels)))

    def turned(quarters: int) -> Examples | None:
        return sample(
            variant := Variant(slide, encoder, quarters, number),
            grid,
            labels,
            cells_a_class=max(8, _VARIED_CELLS // shares),
            blocks_a_class=max(1, _VARIED_BLOCKS // shares),
            progress=silent,
            seed=quarters,
            among=variant.whole,
        )

    turns = np.roll([1, 2, 3], number)[: math.ceil(_VARIED_FIELDS / fields)].tolist()
    return [each for each in in_parallel(turned, turns, "Varying examples", progress) if each]


def fit(gathered: Sequence[Gathered], encoder: Encoder, penalty: float = PENALTY) -> DenseNetwork:
    by_field = [Examples.joined([part.plain, *part.varied]) for part in gathered]
    examples = Examples.joined(by_field)
    classes = trainable(set(examples.labels))
    areas = np.concatenate(
        [x.areas(part.class_mm2) for part, x in zip(gathered, by_field, strict=True)]
    )
    targets = (examples.labels[:, None] == classes) * areas[:, None]
    balanced = targets / np.maximum(targets.sum(axis=0), 1e-30)
    return DenseNetwork(encoder, fit_head(classes, examples.seen, balanced, penalty=penalty))


def confusion(head: Head, gathered: Sequence[Gathered]) -> Confusion:
    """An estimate from the sampled cells, which costs no second run of the encoder."""
    total = np.zeros((len(Label), len(Label)))
    for part in gathered:
        said = np.take(head.classes, head.logits_of(part.plain.seen).argmax(axis=1))
        np.add.at(total, (part.plain.labels, said), part.plain.areas(part.class_mm2))
    return Confusion(total)


def estimate(gathered: Sequence[Gathered], network: DenseNetwork, seed: int) -> dict[str, Any]:
    """Scores for the card of a model that is fitted on everything: those of a trial head, on
    groups that it was not fitted on."""
    classes = {part.field: classes_in(part.plain.labels[None]) for part in gathered}
    held_out = set(hold_out(classes, VALIDATION_SHARE, seed).held_out)
    if not held_out:
        of = "sampled cells of the training data, as no case or slide could be held out"
        return {"of": of, "held_out": False, **confusion(network.head, gathered).as_json()}
    trial = fit([part for part in gathered if part.field not in held_out], network.encoder)
    scores = confusion(trial.head, [part for part in gathered if part.field in held_out])
    of = "sampled cells of cases or slides held out from a trial; the model then learned from all"
    return {"of": of, "held_out": True, **scores.as_json()}
