"""The points of a check. They are all drawn at its start, so later edits cannot spoil it."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel, model_validator

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.inference.cells import LABEL_BITS
from napari_lacpattern.models.card import Outlines
from napari_lacpattern.models.loader import Loader
from napari_lacpattern.report.spot_check import sampling
from napari_lacpattern.report.spot_check.statistics import Array
from napari_lacpattern.review.review import Review


class BaseModelRecord(BaseModel, frozen=True):
    """The model under a slide's map, before corrections and learning."""

    digest: str
    title: str
    is_held_out: bool
    """Its cards could be read, and do not list the slide among what it learned from."""


class SlideRecord(BaseModel, frozen=True):
    key: str
    mpp: float
    synthetic: bool
    outlines: Outlines
    base: BaseModelRecord | None


class PlannedPoint(NamedTuple):
    slide: int
    x_um: float
    y_um: float
    mapped: Label
    base_said: Label


class Plan(BaseModel, frozen=True):
    seed: int
    round_size: int
    slides: tuple[SlideRecord, ...]
    areas_mm2: tuple[float, ...]
    """By class id. Tissue that had no class yet is under 0."""
    points: tuple[PlannedPoint, ...]

    @model_validator(mode="after")
    def _whole(self) -> Self:
        known = range(len(self.slides))
        if len(self.areas_mm2) != len(Label) or any(p.slide not in known for p in self.points):
            raise ValueError("its parts do not fit together")
        return self


class Survey(NamedTuple):
    record: SlideRecord
    areas_mm2: Array
    candidates: Array
    """For each class, the points to choose from: x, y and what the base said."""


def survey(review: Review, seed: int) -> Survey:
    """All tissue takes part, except what a person has excluded."""
    slide, grid, mapper = review.slide, review.grid, review.mapper
    rng = _random(seed, slide.fingerprint)
    labels, counted = (
        review.labels(),
        review.tissue & (review.corrections() != Label.EXCLUDED.value),
    )
    said = mapper.base_prediction().cells if mapper.base_info else np.zeros_like(labels)
    areas, candidates = np.zeros(len(Label)), np.zeros((len(Label), sampling.CANDIDATES, 3))
    for label in Label:
        if (cells := counted & (labels == label.value)).any():
            areas[label] = np.count_nonzero(cells) * grid.cell_mm2
            rows, columns = sampling.candidates(cells, rng)
            # The last row and column of cells may reach beyond the slide.
            x = np.minimum((columns + 0.5) * grid.cell_um, slide.extent.right - 1)
            y = np.minimum((rows + 0.5) * grid.cell_um, slide.extent.bottom - 1)
            candidates[label] = np.column_stack([x, y, said[rows, columns] & LABEL_BITS]).round(1)
    record = SlideRecord(
        key=slide.fingerprint,
        mpp=slide.require_mpp(),
        synthetic=slide.is_synthetic,
        outlines=mapper.info.outlines if mapper.info else "territory",
        base=_base_of(review),
    )
    return Survey(record, areas, candidates)


def make_plan(surveys: Sequence[Survey], seed: int, *, by_slide: bool) -> Plan:
    surveys = sorted(surveys, key=lambda each: each.record.key)
    rng = _random(seed, " ".join(["case", *(each.record.key for each in surveys)]))
    areas = np.stack([each.areas_mm2 for each in surveys], axis=1)
    ends = areas.cumsum(axis=1)
    classes = sampling.allocate(ends[:, -1], rng)
    along = sampling.places(classes, rng) * ends[classes, -1]
    slides = (ends[classes] <= along[:, None]).sum(axis=1)
    within = 1 - (ends[classes, slides] - along) / areas[classes, slides]
    chosen = (within * sampling.CANDIDATES).astype(int).clip(0, sampling.CANDIDATES - 1)
    size = sampling.round_size(len(surveys)) if by_slide else 1
    points = []
    for index in sampling.by_slide(slides, size):
        x, y, said = surveys[slides[index]].candidates[classes[index], chosen[index]].tolist()
        points.append(PlannedPoint(int(slides[index]), x, y, Label(classes[index]), Label(said)))
    return Plan(
        seed=seed,
        round_size=size,
        slides=tuple(each.record for each in surveys),
        areas_mm2=tuple(ends[:, -1].tolist()),
        points=tuple(points),
    )


def _random(seed: int, name: str) -> np.random.Generator:
    """One seed must not put the points of every case in the same places."""
    return np.random.default_rng(zlib.crc32(f"{seed} {name}".encode()))


def _base_of(review: Review) -> BaseModelRecord | None:
    if (info := review.mapper.base_info) is None:
        return None
    try:
        learned_from = Loader("cpu", may_download=set()).again(info).trained_on
        is_held_out = not learned_from & review.workspace.fingerprints_of(review.slide)
    except UserError:
        is_held_out = False
    return BaseModelRecord(digest=info.digest, title=info.title, is_held_out=is_held_out)
