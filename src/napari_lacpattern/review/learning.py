"""Learning from a case's corrections: adjusting its model or, if it has none, teaching one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any, overload

import numpy as np
from threadpoolctl import threadpool_limits

from napari_lacpattern.classes import Label, has_patterns
from napari_lacpattern.errors import UserError
from napari_lacpattern.files import replacing, require_free_folder
from napari_lacpattern.geometry import Bytes
from napari_lacpattern.inference.analysis import FeatureSource
from napari_lacpattern.inference.cache import key_of_mask
from napari_lacpattern.inference.cells import LABEL_BITS, State
from napari_lacpattern.models.card import TrainingData
from napari_lacpattern.models.kinds.dense import CLOSE_UP, DenseNetwork
from napari_lacpattern.models.kinds.encoder import DEFAULT_ENCODER, Encoder
from napari_lacpattern.models.kinds.head import Head
from napari_lacpattern.models.model import Model, scant_classes
from napari_lacpattern.progress import Progress, silent
from napari_lacpattern.review import adjustment, kernels
from napari_lacpattern.review.examples import Examples, sample
from napari_lacpattern.review.history import Edit
from napari_lacpattern.review.mapper import Lesson
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.totals import Totals, count

_NOTHING_TO_LEARN = "There is too little to learn from; correct or accept some tissue first"
_TISSUE_CELLS, _TISSUE_BLOCKS = 3000, 24
"""Over all the slides, to find how their tissue varies."""
_last_variation: dict[object, kernels.Variation] = {}
"""That of the slides that were last taught, as each stroke needs it again."""


@overload
def learn(reviews: Review, progress: Progress = ..., encoder: str | None = ...) -> Edit: ...
@overload
def learn(
    reviews: Sequence[Review], progress: Progress = ..., encoder: str | None = ...
) -> list[Edit]: ...
def learn(
    reviews: Review | Sequence[Review], progress: Progress = silent, encoder: str | None = None
) -> Edit | list[Edit]:
    """Learn from the corrections on all the slides, and re-map what was mapped of each.

    On each slide that is one step, which can be undone.
    """
    if isinstance(reviews, Review):
        return learn([reviews], progress, encoder)[0]
    lesson = fit_lesson(reviews, progress, encoder)
    for review in reviews:
        prepare(review, lesson, progress)
    edits = []
    for review in reviews:
        edits.append(edit := lesson.edit(review.workspace.author))
        review.history.add(edit)
    return edits


def fit_lesson(
    reviews: Sequence[Review], progress: Progress = silent, encoder: str | None = None
) -> Lesson:
    """One fit to the corrections on all the slides. It changes nothing but their caches.

    The features are those of `encoder` or, with none, the base's own if it has any. The reviews are
    gone through one at a time, and only samples of them are kept.
    """
    areas: Counter[Label] = Counter()
    digests, sources, synthetic, earlier = set(), [], False, None
    for review in reviews:
        info = review.mapper.base_info
        digests.add(info.digest if info else None)
        if len(digests) > 1:
            raise UserError(
                f"{review.slide.path}: its model is not that of the other slides; "
                "map them all with one model, then learn"
            )
        earlier = earlier or review.mapper.lesson
        if (labels := review.targets()).any():
            areas.update(Totals(count(labels), review.grid.cell_mm2).areas_mm2)
            sources.append(review.slide.fingerprint)
            synthetic |= review.slide.is_synthetic
    if not sources:
        raise UserError(_NOTHING_TO_LEARN)
    mapper = reviews[0].mapper
    base = mapper.base()
    source, view = choose_encoder(base, earlier, +areas, encoder)
    network = mapper.encoder(source, view)
    with threadpool_limits(1, "blas"):  # Its threads would only spin beside ours.
        if base:
            head = _adjust(reviews, base, network, len(sources), progress)
        else:
            head = _teach(reviews, network, len(sources), progress)
    lattice, scant = DenseNetwork(network, head).lattice, scant_classes(areas, mapper.base_info)
    return Lesson(digests.pop(), source, lattice, head, scant, view, tuple(sources), synthetic)


def prepare(review: Review, lesson: Lesson, progress: Progress = silent) -> None:
    """Make the lesson's map in the cache, for what is mapped now. The old map stays on show."""
    now = review.mapper.prediction
    mapped = now.cells >= State.PROVISIONAL if now else review.targets() > 0
    trial = review.mapper.trial(lesson)
    last = len(trial.model.networks) - 1
    with threadpool_limits(1, "blas"):
        trial.finish(progress, [job for job in trial.jobs_over(mapped) if job.network == last])


def choose_encoder(
    base: Model | None, earlier: Lesson | None, taught: Collection[Label], named: str | None = None
) -> tuple[str | None, dict[str, Any]]:
    """The arguments of `Mapper.encoder` with which to learn these classes."""
    if named is None:
        if base and isinstance(base.networks[-1], DenseNetwork):
            return None, {}
        named = (earlier and earlier.encoder_source) or DEFAULT_ENCODER
    is_about_cells = not has_patterns([*taught, *(base.info.classes if base else ())])
    # A few dabs cannot tell which features only follow how the cells happen to lie.
    return named, CLOSE_UP | {"turns": 4} if named == DEFAULT_ENCODER and is_about_cells else {}


def save_model(review: Review, folder: Path) -> None:
    """Write the slide's model, with what it has learned, as a folder that stands on its own."""
    require_free_folder(folder)
    mapper = review.mapper
    base, model, info, lesson = mapper.base(), mapper.model(), mapper.info, mapper.lesson
    if model is None or info is None or lesson is None:
        raise UserError("Nothing has been learned on this slide yet")
    head = model.networks[-1]
    assert isinstance(head, DenseNetwork)
    sources = list(lesson.sources or [review.slide.fingerprint])
    slides = "one slide" if len(sources) == 1 else f"{len(sources)} slides"
    data = TrainingData(
        description=f"corrections on {slides}",
        sources=sources,
        outlines=info.outlines,
        scant=info.scant,
        synthetic=lesson.synthetic if lesson.sources else review.slide.is_synthetic,
    )
    with replacing(folder) as scratch:
        head.save(scratch, name=folder.name, recipe="learned", data=data, has_base=bool(base))
        if base:
            base.copy_to(scratch / "base")


def _teach(reviews: Sequence[Review], encoder: Encoder, corrected: int, progress: Progress) -> Head:
    parts = []
    for review in reviews:
        features, grid = FeatureSource(review.slide, encoder, review.cache), review.grid
        labels = review.targets()
        if taught := adjustment.sample_corrections(features, grid, labels, progress, corrected):
            parts.append(taught)
    if not parts:
        raise UserError(_NOTHING_TO_LEARN)
    taught = Examples.joined(parts)
    if len(set(taught.labels)) < 2:
        raise UserError("Paint examples of at least two classes, such as a pattern and non-tumour")
    variation = _variation(reviews, encoder, progress)
    variation = variation or kernels.Variation.of(taught.seen, encoder.settings)
    return kernels.teach(taught.labels, taught.seen, variation)


def _variation(
    reviews: Sequence[Review], encoder: Encoder, progress: Progress
) -> kernels.Variation | None:
    sources = [(FeatureSource(each.slide, encoder, each.cache), each) for each in reviews]
    key = encoder.key, *((source.place_key, key_of_mask(each.tissue)) for source, each in sources)
    if known := _last_variation.get(key):
        return known
    some = partial(
        sample,
        cells_a_class=max(100, _TISSUE_CELLS // len(reviews)),
        blocks_a_class=max(4, _TISSUE_BLOCKS // len(reviews)),
        progress=progress,
    )
    samples = (some(source, each.grid, each.tissue.view(np.uint8)) for source, each in sources)
    if seen := [examples.seen for examples in samples if examples]:
        _last_variation.clear()
        _last_variation[key] = known = kernels.Variation.of(np.concatenate(seen), encoder.settings)
    return known


def _adjust(
    reviews: Sequence[Review], base: Model, encoder: Encoder, corrected: int, progress: Progress
) -> Head:
    slides, overruled_mm2 = {}, 0.0
    for review in reviews:
        features, grid = FeatureSource(review.slide, encoder, review.cache), review.grid
        labels, analysis = review.targets(), review.mapper.base_analysis()

        def untouched(review: Review = review, said: Bytes = analysis.prediction.cells) -> Bytes:
            return (said & LABEL_BITS) * (review.tissue & (review.cells < State.DRAWN))

        taught = adjustment.sample_corrections(features, grid, labels, progress, corrected)
        networks = len(base.networks)
        if samples := adjustment.gather(
            analysis,
            features,
            taught,
            untouched,
            progress,
            holding=networks,
            under=networks,
            slides=len(reviews),
        ):
            slides[features.place_key] = samples
        overruled = (labels > 0) & (labels != analysis.prediction.cells & LABEL_BITS)
        overruled_mm2 += np.count_nonzero(overruled) * grid.cell_mm2
    if not any(part.corrected.any() for part in slides.values()):
        raise UserError(_NOTHING_TO_LEARN)
    samples = adjustment.Samples.joined(slides.values())
    head = adjustment.fit(samples, base.info.classes)
    head = adjustment.restrained(head, samples, overruled_mm2)
    return kernels.with_nearby(head, slides, kernels.fit_looks(samples.seen, encoder.settings))
