"""Training a model folder by a named recipe."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_lacpattern.files import replacing, require_free_folder
from napari_lacpattern.models.card import TrainingData
from napari_lacpattern.models.encoder import DEFAULT_ENCODER, Encoder
from napari_lacpattern.progress import Progress, silent
from napari_lacpattern.training import quick
from napari_lacpattern.training.fields import Field


@dataclass(frozen=True)
class Options:
    recipe: str = "quick"
    epochs: int | None = None
    seed: int = 0
    encoder: str | None = None
    device: str = "auto"
    drawn_slides_only: bool = False


def train(
    fields: Sequence[Field], out: Path, options: Options | None = None, progress: Progress = silent
) -> None:
    options = options or Options()
    require_free_folder(out)
    encoder = Encoder.pretrained(options.encoder or DEFAULT_ENCODER, options.device)
    network = quick.fit(quick.gather(fields, encoder, progress), encoder)
    outlines = {field.outlines for field in fields}
    data = TrainingData(
        description=f"{len(fields)} labelled images or slides",
        sources=sorted({field.slide for field in fields}),
        outlines=outlines.pop() if len(outlines) == 1 else "unknown",
        synthetic=any(field.synthetic for field in fields),
    )
    with replacing(out) as scratch:
        network.save(
            scratch,
            name=out.absolute().name,
            recipe=options.recipe,
            data=data,
            drawn_slides_only=options.drawn_slides_only,
        )
