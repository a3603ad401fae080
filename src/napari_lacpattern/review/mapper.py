"""Which model maps a slide: a base, and what it has learned from corrections."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from psygnal import Signal

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Box, Grid, Mask
from napari_lacpattern.inference.analysis import Analysis
from napari_lacpattern.inference.prediction import Prediction
from napari_lacpattern.models.kinds.dense import DenseNetwork
from napari_lacpattern.models.kinds.encoder import Encoder
from napari_lacpattern.models.kinds.head import Head
from napari_lacpattern.models.loader import Loader
from napari_lacpattern.models.model import COARSEST, Model, ModelInfo
from napari_lacpattern.models.network import Lattice
from napari_lacpattern.progress import Progress, silent
from napari_lacpattern.review.history import Edit, History
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.slide.slide import Slide

_TAUGHT = "Taught by examples"


class TooCoarseError(UserError):
    """The model would see a blur. It is run on such a slide only if the user insists."""


@dataclass(frozen=True)
class Lesson:
    """A head that was learned from corrections, as the history of each slide keeps it."""

    base_digest: str | None
    encoder_source: str | None
    """None for the base's own encoder."""
    lattice: Lattice
    head: Head
    scant: tuple[Label, ...] = ()
    view: Mapping[str, Any] = field(default_factory=dict)
    """The settings of a named encoder that are not its defaults."""
    sources: tuple[str, ...] = ()
    """The fingerprints of the slides whose corrections it learned. Format 1 did not note them."""
    synthetic: bool = False
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    """The same on every slide that is given it."""

    def edit(self, author: str) -> Edit:
        details = {
            "base": self.base_digest,
            "encoder": self.encoder_source,
            "lattice": self.lattice.model_dump(mode="json"),
            "scant": [label.value for label in self.scant],
            "view": dict(self.view),
            "sources": list(self.sources),
            "synthetic": self.synthetic,
            "id": self.id,
        }
        return Edit(author, "Learn from corrections", "model", details, self.head.to_bytes())

    @classmethod
    def of(cls, edit: Edit) -> Self:
        details = edit.details
        return cls(
            details["base"],
            details["encoder"],
            Lattice.model_validate(details["lattice"]),
            Head.from_bytes(edit.data),
            tuple(map(Label, details.get("scant", ()))),
            details.get("view", {}),
            tuple(details.get("sources", ())),
            details.get("synthetic", False),
            details.get("id", edit.id),
        )


class Mapper:
    """`prediction` is there at once, from the cache. Only `analysis` needs the model's files."""

    changed = Signal(Box)
    replaced = Signal()
    """There is another `prediction`, and any earlier `analysis` is of no more use."""

    def __init__(self, workspace: Workspace, slide: Slide, history: History, tissue: Mask) -> None:
        self._workspace, self._slide = workspace, slide
        self._history, self._tissue = history, tissue
        self._grid = Grid.for_map(slide.extent)
        self._lock = threading.RLock()
        self._base: Model | None = None
        self._analysis: Analysis | None = None
        self.loader = Loader()
        self.base_info = workspace.model_of(slide)
        self.prediction: Prediction | None = None
        self._follow()
        history.toggled.connect(self._on_toggled)

    @property
    def info(self) -> ModelInfo | None:
        return self.prediction.model if self.prediction else None

    @property
    def is_unfinished(self) -> bool:
        tried, wanted = self.prediction.progress if self.prediction else (0, 0)
        return tried < wanted

    @property
    def lesson(self) -> Lesson | None:
        """The newest one in force for this base. Each is learned afresh from all corrections."""
        digest = self.base_info and self.base_info.digest
        for edit in reversed(self._history.edits):
            if edit.target == "model" and edit.details["base"] == digest:
                return Lesson.of(edit)
        return None

    def use(self, model: Model | None, *, coarse: bool = False) -> None:
        """Map the slide with this base, or with none. Corrections are not affected.

        With `coarse`, a slide whose pixels are far too coarse for the model is mapped all the same.
        """
        if model:
            self.require_fitting(model, coarse=coarse)
        self.return_to(model.info if model else None, model)

    def return_to(self, info: ModelInfo | None, model: Model | None = None) -> None:
        """Take up a base again, with its map and its lessons. That needs none of its files."""
        with self._lock:
            self._base, self.base_info = model, info
            self._analysis = None
            self._follow()
        if self.base_info != self._workspace.model_of(self._slide):
            self._workspace.set_model(self._slide.fingerprint, self.base_info)

    def require_fitting(self, model: Model, *, coarse: bool = False) -> None:
        if model.drawn_slides_only and not self._slide.is_synthetic:
            raise UserError(f"{self._slide.path}: the demo's model is only for drawn slides")
        mpp = self._slide.require_mpp()
        is_in_use = self.base_info is not None and self.base_info.digest == model.info.digest
        if mpp > model.coarsest_mpp and not (coarse or is_in_use):
            raise TooCoarseError(
                f"{self._slide.path}: its pixels of {mpp:.3g} µm are over {COARSEST} times as "
                f"coarse as {model.name} needs; use a finer scan, or --coarse"
            )

    def base_prediction(self) -> Prediction:
        """What the base says on its own."""
        assert self.base_info is not None and self.prediction is not None
        if self.prediction.model == self.base_info:
            return self.prediction
        return Prediction(self.base_info, self._grid, self._tissue, self.prediction.cache)

    def base_analysis(self) -> Analysis:
        """What fills in `base_prediction`."""
        base, prediction = self.base(), self.base_prediction()
        running = self.analysis() if prediction is self.prediction else None
        assert base is not None
        return running or Analysis(self._slide, base, prediction)

    def base(self) -> Model | None:
        """Load the base from where it last was, if it is still the same model."""
        while (info := self.base_info) and self._base is None:
            model = self.loader.again(info)
            with self._lock:
                if self.base_info is info:  # Another may have been chosen meanwhile.
                    self._base = model
        return self._base

    def encoder(self, source: str | None, view: Mapping[str, Any]) -> Encoder:
        """The encoder of a lesson: a named one, or the base's own."""
        if source is not None:
            return self.loader.encoder(source, **view)
        base = self.base()
        assert base is not None and isinstance(base.networks[-1], DenseNetwork)
        return base.networks[-1].encoder

    def model(self) -> Model | None:
        """The base, with the lesson's head if there is one."""
        lesson = self.lesson
        return self._taught(lesson) if lesson else self.base()

    def trial(self, lesson: Lesson) -> Analysis:
        """What would fill in the map, were this lesson in force."""
        model, cache = self._taught(lesson), self._workspace.cache_of(self._slide)
        return Analysis(self._slide, model, Prediction(model.info, self._grid, self._tissue, cache))

    def _taught(self, lesson: Lesson) -> Model:
        if lesson.base_digest != (self.base_info and self.base_info.digest):
            raise UserError(f"{self._slide.path}: this was learned for another model; learn again")
        base = self.base()
        head = DenseNetwork(self.encoder(lesson.encoder_source, lesson.view), lesson.head)
        if head.lattice != lesson.lattice:
            raise UserError(f"{lesson.encoder_source}: the encoder has changed; learn again")
        return base.with_head(head) if base else Model("", _TAUGHT, (head,))

    def analysis(self) -> Analysis | None:
        """What fills in the present prediction, or None if there is no model."""
        while self.prediction and self._analysis is None:
            model = self.model()  # Slow, so not under the lock; hence the check below.
            with self._lock:
                now = self.prediction
                if model and now and model.info.digest == now.model.digest:
                    self._analysis = self._analysis or Analysis(self._slide, model, now)
        return self._analysis

    def finish(self, progress: Progress = silent) -> list[str]:
        """Map all the tissue. Returns what went wrong: those areas count as unread."""
        if self.is_unfinished and (analysis := self.analysis()):
            analysis.model.warm_up()
            analysis.finish(progress)
            return analysis.errors
        return []

    def tissue_changed(self, box: Box) -> None:
        if self.prediction:
            self.prediction.set_tissue(self._tissue, box)

    def _on_toggled(self, edits: list[Edit]) -> None:
        if any(edit.target == "model" for edit in edits):
            with self._lock:
                self._follow()

    def _follow(self) -> None:
        info = self.base_info
        if lesson := self.lesson:
            name = f"{info.name}, with corrections learned" if info else _TAUGHT
            info = info or ModelInfo(source="", name=name, lattices=())
            lattices = (*info.lattices, lesson.lattice)
            changes = {"name": name, "lattices": lattices, "scant": lesson.scant}
            info = info.model_copy(update=changes)
        if info != self.info:
            if self.prediction:
                self.prediction.changed.disconnect(self.changed)
            cache = self._workspace.cache_of(self._slide)
            self.prediction = Prediction(info, self._grid, self._tissue, cache) if info else None
            self._analysis = None
            if self.prediction:
                self.prediction.changed.connect(self.changed)
            self.changed.emit(self._grid.box)
        self.replaced.emit()
