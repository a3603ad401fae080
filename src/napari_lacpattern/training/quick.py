"""The `quick` recipe: a linear head on a frozen, pretrained encoder."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from napari_lacpattern.classes import Label, has_patterns
from napari_lacpattern.inference.analysis import FeatureSource, in_parallel
from napari_lacpattern.models.kinds.dense import CLOSE_UP, DenseNetwork
from napari_lacpattern.models.kinds.encoder import DEFAULT_ENCODER, Encoder
from napari_lacpattern.models.kinds.head import Head, fit_head
from napari_lacpattern.progress import Progress, silent, tracked
from napari_lacpattern.review.examples import Examples, sample
from napari_lacpattern.review.totals import classes_in
from napari_lacpattern.training.fields import Field, Labelled
from napari_lacpattern.training.metrics import Confusion
from napari_lacpattern.training.options import Options
from napari_lacpattern.training.split import VALIDATION_SHARE, hold_out, trainable
from napari_lacpattern.training.staining import Restained

PENALTY = 0.01  # Chosen by benchmarks/quick_recipe.py, which cross-validates.
_CELLS_A_CLASS = 12_000
_BLOCKS_A_CLASS = 64
_VARIED_CELLS, _VARIED_BLOCKS = 12_000, 24  # For each turn, over all the fields and classes.
_VARIED_FIELDS = 200  # So many are given one turn each, and under half as many all three.


class Weighed(NamedTuple):
    examples: Examples
    areas: np.ndarray
    """The labelled mm² that each example stands for."""


class Gathered(NamedTuple):
    field: Field
    to_score: Weighed
    to_fit: Weighed
    """Those, and others that are turned and restained."""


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
                parts = examples, Examples.joined([examples, *varied])
                gathered.append(
                    Gathered(field, *(Weighed(x, x.areas(labels, grid)) for x in parts))
                )
    return gathered


def _varied(
    labelled: Labelled, encoder: Encoder, number: int, fields: int, progress: Progress
) -> list[Examples]:
    """Examples of one of so many fields, turned and restained. No cache holds their features."""
    slide, grid, labels, *_ = labelled
    shares = fields * max(2, len(classes_in(labels)))

    def turned(quarters: int) -> Examples | None:
        return sample(
            Restained(slide, encoder, quarters, number),
            grid,
            labels,
            cells_a_class=max(8, _VARIED_CELLS // shares),
            blocks_a_class=max(1, _VARIED_BLOCKS // shares),
            progress=silent,
            seed=quarters,
        )

    turns = np.roll([1, 2, 3], number)[: math.ceil(_VARIED_FIELDS / fields)].tolist()
    return [each for each in in_parallel(turned, turns, "Varying examples", progress) if each]


def fit(gathered: Sequence[Gathered], encoder: Encoder, penalty: float = PENALTY) -> DenseNetwork:
    examples = Examples.joined(part.to_fit.examples for part in gathered)
    classes = trainable(set(examples.labels))
    areas = np.concatenate([part.to_fit.areas for part in gathered])
    targets = (examples.labels[:, None] == classes) * areas[:, None]
    balanced = targets / np.maximum(targets.sum(axis=0), 1e-30)
    return DenseNetwork(encoder, fit_head(classes, examples.seen, balanced, penalty=penalty))


def confusion(head: Head, gathered: Sequence[Gathered]) -> Confusion:
    """An estimate from the sampled cells, which costs no second run of the encoder."""
    total = np.zeros((len(Label), len(Label)))
    for _, (examples, areas), _ in gathered:
        logits = head.logits_of(examples.seen)
        np.add.at(total, (examples.labels, np.take(head.classes, logits.argmax(axis=1))), areas)
    return Confusion(total)


def estimate(gathered: Sequence[Gathered], network: DenseNetwork, seed: int) -> dict[str, Any]:
    """Scores for the card of a model that is fitted on everything: those of a trial head, on
    groups that it was not fitted on."""
    classes = {part.field: classes_in(part.to_score.examples.labels[None]) for part in gathered}
    held_out = set(hold_out(classes, VALIDATION_SHARE, seed).held_out)
    if not held_out:
        of = "sampled cells of the training data, as no case or slide could be held out"
        return {"of": of, "held_out": False, **confusion(network.head, gathered).as_json()}
    trial = fit([part for part in gathered if part.field not in held_out], network.encoder)
    scores = confusion(trial.head, [part for part in gathered if part.field in held_out])
    of = "sampled cells of cases or slides held out from a trial; the model then learned from all"
    return {"of": of, "held_out": True, **scores.as_json()}
