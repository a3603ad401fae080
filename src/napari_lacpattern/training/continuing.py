"""Training that goes on from a model. Uncorrected tissue holds its answers, at a low weight."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Bytes, Grid, Mask
from napari_lacpattern.inference.analysis import Analysis, FeatureSource
from napari_lacpattern.inference.cells import LABEL_BITS
from napari_lacpattern.inference.prediction import Prediction
from napari_lacpattern.models.kinds.dense import DenseNetwork
from napari_lacpattern.models.kinds.encoder import DEFAULT_ENCODER, Encoder
from napari_lacpattern.models.model import Model
from napari_lacpattern.progress import Progress, tracked
from napari_lacpattern.review import adjustment
from napari_lacpattern.training.crops import HELD
from napari_lacpattern.training.fields import Field, Labelled
from napari_lacpattern.training.options import Options

_SQUARE_UM = 1000
_SQUARES = 24  # Of uncorrected tissue, over all the fields, where it has not been mapped yet.


class Adjusted:
    """The `quick` recipe: a head on top of the model or, if it has one already, that head."""

    def __init__(
        self, start: Model, fields: Sequence[Field], options: Options, progress: Progress
    ) -> None:
        top = start.networks[-1]
        if options.encoder or options.encoder_mpp or not isinstance(top, DenseNetwork):
            view = {"mpp": options.encoder_mpp} if options.encoder_mpp else {}
            encoder = Encoder.pretrained(options.encoder or DEFAULT_ENCODER, options.device, **view)
            head = None
        else:
            encoder, head = top.encoder, top.head if len(start.networks) > 1 else None
        self._base = start.without_head() if head else start
        parts = []
        for field in tracked(fields, "Reading examples", progress):
            with field.open() as labelled:
                analysis, untouched = _answers(start, labelled, len(fields), progress)
                grid = analysis.prediction.grid
                labels = labelled.grid.resample(labelled.labels, grid.box, grid.cell_um)
                features = FeatureSource(labelled.slide, encoder, labelled.cache)
                if taught := adjustment.sample_corrections(features, grid, labels, progress):
                    samples = adjustment.gather(
                        analysis,
                        features,
                        taught,
                        untouched.copy,
                        progress,
                        holding=len(start.networks),
                        under=len(self._base.networks),
                    )
                    parts += [samples] if samples else []
        if not parts:
            raise UserError(f"{fields[0].name}: there is too little labelled to learn from")
        head = adjustment.fit(adjustment.Samples.joined(parts), start.info.classes, head)
        self._network = DenseNetwork(encoder, head)

    def save(self, folder: Path, **card: Any) -> None:
        self._network.save(folder, has_base=True, **card)
        self._base.copy_to(folder / "base")


def holding(start: Model, fields: Sequence[Field], progress: Progress) -> list[Field]:
    """The fields, with the model's answers as `HELD` labels on their uncorrected tissue."""

    def wrapped(field: Field) -> Field:
        @contextlib.contextmanager
        def opened() -> Iterator[Labelled]:
            with field.open() as labelled:
                analysis, untouched = _answers(start, labelled, len(fields), progress, every=False)
                own = labelled.grid
                held = analysis.prediction.grid.resample(untouched, own.box, own.cell_um)
                unlabelled = (held > 0) & (labelled.labels == 0)
                yield labelled._replace(labels=np.where(unlabelled, held | HELD, labelled.labels))

        return dataclasses.replace(field, open=opened)

    return list(map(wrapped, fields))


def _answers(
    model: Model, labelled: Labelled, fields: int, progress: Progress, *, every: bool = True
) -> tuple[Analysis, Bytes]:
    """The model at work on a field, and its labels on a sample of the uncorrected tissue or, with
    `every`, on all of that which has been mapped."""
    grid = Grid.for_map(labelled.slide.extent)
    rest, labels = labelled.untouched(), labelled.labels
    rest, labels = (labelled.grid.resample(x, grid.box, grid.cell_um) for x in (rest, labels))
    prediction = Prediction(model.info, grid, (rest | labels) > 0, labelled.cache)
    analysis = Analysis(labelled.slide, model, prediction)
    chosen = _some_squares(prediction, rest > 0, max(2, _SQUARES // fields))
    analysis.finish(progress, analysis.jobs_over(chosen))
    if analysis.errors:
        raise UserError(analysis.errors[0])
    return analysis, (prediction.cells & LABEL_BITS) * (rest > 0 if every else chosen)


def _some_squares(prediction: Prediction, tissue: Mask, count: int) -> Mask:
    """Squares that are spread evenly over the tissue."""
    grid = prediction.grid
    side = round(_SQUARE_UM / grid.cell_um)
    squares = [box for box in grid.box.tiles(side) if tissue[box.slices].any()]
    chosen = np.zeros_like(tissue)
    for index in np.linspace(0, len(squares) - 1, min(count, len(squares))).round().astype(int):
        chosen[squares[index].slices] = tissue[squares[index].slices]
    return chosen
