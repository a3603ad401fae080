"""The demo: a quick model is fitted on one drawn slide, to be tried on another."""

from __future__ import annotations

import contextlib
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

from napari_lacpattern.classes import Label
from napari_lacpattern.files import machine_cache, write_export
from napari_lacpattern.geometry import Grid
from napari_lacpattern.models.card import CARD
from napari_lacpattern.models.fetching.built_in import BUILT_IN_ENCODER
from napari_lacpattern.models.fetching.hub import NotServedError
from napari_lacpattern.models.model import load_model
from napari_lacpattern.progress import Progress, silent
from napari_lacpattern.report.case import Case
from napari_lacpattern.report.document import compile_document
from napari_lacpattern.report.exports import EXPORTS, write_report
from napari_lacpattern.report.pictures import encoded, map_picture
from napari_lacpattern.report.report import Report, measured_percent
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.slide.reader import file_fingerprint
from napari_lacpattern.slide.slide import Slide
from napari_lacpattern.synthetic import DrawnSlide, draw_slide
from napari_lacpattern.training.fields import Field, Labelled, labelled_image
from napari_lacpattern.training.recipes import Options, train

TRAINING_SEED = 1
REVIEW_SEED = 2

log = logging.getLogger(__name__)


def demo_slide(folder: Path | None = None) -> Path:
    """The drawn slide that is reviewed. It is drawn on first use."""
    path = (folder or machine_cache() / "demo") / "synthetic-slide.svs"
    if not path.exists():
        draw_slide(REVIEW_SEED).save(path)
    return path


def is_demo_fitted() -> bool:
    return (machine_cache() / "demo" / "demo-model" / CARD).exists()


def demo_model(folder: Path | None = None, progress: Progress = silent) -> Path:
    """The folder of a model that knows only drawn slides. It is fitted on first use."""
    out = (folder or machine_cache() / "demo") / "demo-model"
    if not (out / CARD).exists():
        with tempfile.TemporaryDirectory() as scratch:
            fields = [drawn_field(draw_slide(TRAINING_SEED), Path(scratch, "training.svs"))]
            try:
                train(fields, out, Options(drawn_slides_only=True), progress)
            except NotServedError:
                log.warning("No pretrained encoder could be downloaded; using built-in filters.")
                options = Options(drawn_slides_only=True, encoder=BUILT_IN_ENCODER)
                train(fields, out, options, progress)
    return out


def drawn_field(drawn: DrawnSlide, path: Path) -> Field:
    """Save a drawn slide at `path`, and give it its truth as labels."""

    @contextlib.contextmanager
    def opened() -> Iterator[Labelled]:
        with Slide(path) as slide:
            yield labelled_image(slide, Grid(drawn.mpp, drawn.truth.shape), drawn.truth)

    drawn.save(path)
    return Field(path.name, opened, file_fingerprint(path), synthetic=True)


def map_demo(
    workspace: Workspace, out: Path, device: str = "auto", progress: Progress = silent
) -> tuple[Report, dict[Label, float] | None]:
    """Write the slide, its model, its map and its report. Returns that and the drawn shares."""
    slide, model = demo_slide(out), load_model(demo_model(out, progress), device=device)
    with Review.open(workspace, slide) as review:
        review.mapper.use(model)
        review.mapper.finish(progress)
        write_export(out / "map.png", encoded(map_picture(review, 1536), "PNG"))
    document = compile_document(Case.pooling(workspace, [slide]), illustrated=True)
    for suffix in EXPORTS:
        write_report(document, out / f"report{suffix}")
    return document.report, measured_percent(draw_slide(REVIEW_SEED).areas_mm2)
