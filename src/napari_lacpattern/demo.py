"""The demo: a quick model is fitted on one drawn slide, to be tried on another."""

from __future__ import annotations

import contextlib
import tempfile
from pathlib import Path

from napari_lacpattern.geometry import Grid
from napari_lacpattern.inference.cache import SlideCache
from napari_lacpattern.models.card import CARD
from napari_lacpattern.models.export import machine_cache
from napari_lacpattern.progress import Progress, silent
from napari_lacpattern.slide.slide import Slide
from napari_lacpattern.synthetic import draw_slide
from napari_lacpattern.training.fields import Field, Labelled
from napari_lacpattern.training.recipes import Options, train

TRAINING_SEED = 1
REVIEW_SEED = 2


def demo_slide(folder: Path | None = None) -> Path:
    """The drawn slide that is reviewed. It is drawn on first use."""
    path = (folder or machine_cache() / "demo") / "synthetic-slide.svs"
    if not path.exists():
        draw_slide(REVIEW_SEED).save(path)
    return path


def demo_model(folder: Path | None = None, progress: Progress = silent) -> Path:
    """The folder of a model that knows only drawn slides. It is fitted on first use."""
    out = (folder or machine_cache() / "demo") / "demo-model"
    if not (out / CARD).exists():
        drawn = draw_slide(TRAINING_SEED)
        with tempfile.TemporaryDirectory() as scratch:
            drawn.save(path := Path(scratch, "training.svs"))
            with Slide(path) as slide:
                grid = Grid(drawn.mpp, drawn.truth.shape)
                labelled = contextlib.nullcontext(Labelled(slide, grid, drawn.truth, SlideCache()))
                field = Field(path.name, lambda: labelled, slide.fingerprint, synthetic=True)
                train([field], out, Options(drawn_slides_only=True), progress)
    return out
