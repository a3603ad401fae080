"""The `quick` recipe: a linear head on a frozen, pretrained encoder."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.inference.analysis import FeatureSource
from napari_lacpattern.models.dense import DenseNetwork
from napari_lacpattern.models.encoder import Encoder
from napari_lacpattern.models.head import fit_head
from napari_lacpattern.progress import Progress, silent, tracked
from napari_lacpattern.review.examples import Examples, sample
from napari_lacpattern.review.totals import count
from napari_lacpattern.training.fields import Field

PENALTY = 0.01  # Chosen by benchmarks/quick_recipe.py, which cross-validates.
_CELLS_A_CLASS = 12_000
_BLOCKS_A_CLASS = 64


def gather(
    fields: Sequence[Field], encoder: Encoder, progress: Progress
) -> list[tuple[Examples, np.ndarray]]:
    """Each field's examples, and the labelled area that each of them stands for."""
    gathered = []
    for field in tracked(fields, "Reading examples", progress):
        with field.open() as (slide, grid, labels, cache):
            examples = sample(
                FeatureSource(slide, encoder, cache),
                grid,
                labels,
                cells_a_class=max(16, _CELLS_A_CLASS // len(fields)),
                blocks_a_class=max(4, _BLOCKS_A_CLASS // len(fields)),
                progress=progress if len(fields) == 1 else silent,
            )
        if examples:
            taken = np.bincount(examples.labels)[examples.labels]
            gathered.append((examples, count(labels)[examples.labels] * grid.cell_mm2 / taken))
    return gathered


def fit(
    gathered: Sequence[tuple[Examples, np.ndarray]], encoder: Encoder, penalty: float = PENALTY
) -> DenseNetwork:
    classes = tuple(sorted({Label(label) for part, _ in gathered for label in set(part.labels)}))
    if len(classes) < 2:
        found = f"only {classes[0].text}" if classes else "none"
        raise UserError(f"training needs labels of at least two classes, and the data has {found}")
    examples = Examples.joined(part for part, _ in gathered)
    areas = np.concatenate([area for _, area in gathered])
    targets = (examples.labels[:, None] == classes) * areas[:, None]
    head = fit_head(classes, examples.seen, targets / targets.sum(axis=0), penalty=penalty)
    return DenseNetwork(encoder, head)
