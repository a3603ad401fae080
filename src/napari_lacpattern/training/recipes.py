"""Training a model folder by a named recipe."""

from __future__ import annotations

import contextlib
import math
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from napari_lacpattern.classes import CLASSES, Label
from napari_lacpattern.errors import UserError, legible, one_line
from napari_lacpattern.files import replacing, require_free_folder
from napari_lacpattern.models.card import TrainingData
from napari_lacpattern.models.kinds.dense import DenseNetwork
from napari_lacpattern.models.kinds.encoder import DEFAULT_ENCODER
from napari_lacpattern.models.model import Model, load_model, scant_classes
from napari_lacpattern.models.running.devices import choose_device
from napari_lacpattern.progress import Progress, silent
from napari_lacpattern.training import continuing, quick
from napari_lacpattern.training.crops import Crops
from napari_lacpattern.training.evaluation import Evaluation, evaluate
from napari_lacpattern.training.fields import Field
from napari_lacpattern.training.options import RESNET_50, Options
from napari_lacpattern.training.split import (
    VALIDATION_SHARE,
    Split,
    Survey,
    classes_of,
    hold_out,
    survey,
)

if TYPE_CHECKING:
    from napari_lacpattern.training.loop.method import Method

__all__ = ["CONTINUING", "RECIPES", "Options", "Recipe", "Training", "train"]

_TILES = "gertych:Gertych"


@dataclass(frozen=True)
class Recipe:
    summary: str
    method: str | None = None
    """`module:class` in `loop`. It is given by name, as importing it imports torch."""
    holds_out_from_mm2: float = 0
    """With less labelled tissue than this, none can be spared for validation."""


RECIPES = {
    "quick": Recipe("A linear head on a frozen encoder; the fastest by far", None, math.inf),
    "finetune": Recipe("The same network trained end to end", "finetune:Finetune", 20),
    "alexnet": Recipe("Gertych's AlexNet with batch norm, from scratch", _TILES),
    "alexnet-pretrained": Recipe("Gertych's AlexNet from ImageNet weights that you name", _TILES),
    "googlenet": Recipe("Gertych's GoogLeNet, from scratch", _TILES),
    "resnet50": Recipe("Gertych's ResNet-50, from scratch", _TILES),
    "deeplab": Recipe("Zhao's DeepLab v3 segmenter on ResNet-50; needs a GPU", "zhao:Zhao"),
}
CONTINUING = {
    "quick": "a head on top of it (seconds)",
    "finetune": "all of its weights (minutes)",
}
"""The recipes that can go on from a model, and what they then train."""


def downloads_for(options: Options, current: Model | None) -> str | None:
    """The pretrained weights that a training starts from, unless the user has named some."""
    if options.start:
        has_encoder = current and isinstance(current.networks[-1], DenseNetwork)
        return None if has_encoder or options.recipe != "quick" else DEFAULT_ENCODER
    return {"quick": DEFAULT_ENCODER, "finetune": DEFAULT_ENCODER, "deeplab": RESNET_50}.get(
        options.recipe
    )


def train(
    fields: Sequence[Field], out: Path, options: Options | None = None, progress: Progress = silent
) -> None:
    """Write a model to the new folder `out`. After an interruption, the same call resumes."""
    options = options or Options()
    training = Training(out, options, progress)
    training.require_enough(areas := survey(fields, progress))
    if options.recipe == "quick" and not (options.validation or options.start):
        training.quick_on_everything(areas)
        return
    share = options.validation
    if share is None:
        total = sum(sum(by_class.values()) for by_class in areas.values())
        share = VALIDATION_SHARE * (total >= RECIPES[options.recipe].holds_out_from_mm2)
    training.run(hold_out(areas, share, options.seed), areas)


class Training:
    """Making one refuses, before any long work, options that cannot be carried out."""

    def __init__(self, out: Path, options: Options, progress: Progress) -> None:
        self.out, self.options, self.progress = out, options, progress
        if options.recipe not in RECIPES:
            raise UserError(f"recipe {options.recipe!r}: use one of {', '.join(RECIPES)}")
        name = RECIPES[options.recipe].method
        if options.start and options.recipe not in CONTINUING:
            raise UserError(
                f"{options.recipe} starts afresh; to go on from a model, use quick or finetune"
            )
        if options.start and name and (options.encoder or options.encoder_mpp):
            raise UserError(f"{options.start}: a model that is trained further keeps its encoder")
        if options.wsinfer and name != _TILES:
            tiles = ", ".join(key for key, recipe in RECIPES.items() if recipe.method == _TILES)
            raise UserError(f"{options.recipe}: WSInfer's format holds only tile models: {tiles}")
        require_free_folder(out)
        choose_device(options.device)
        self._unfinished = out.absolute().parent / f".{out.absolute().name}.unfinished"
        self._start: Model | None = None
        self._method: Method | None = None
        if options.start:
            self._start = load_model(options.start, device=options.device, progress=progress)
        if name and self._start:
            from napari_lacpattern.training.loop.continued import method_for

            self._method = method_for(self._start, options)
        elif name:
            self._method = resolve_name(f"napari_lacpattern.training.loop.{name}")(options)

    @property
    def known(self) -> tuple[Label, ...]:
        """The classes of the model that it goes on from."""
        return self._start.info.classes if self._start else ()

    def require_enough(self, areas: Survey) -> None:
        start = self._start
        if start and start.drawn_slides_only and not all(field.synthetic for field in areas):
            raise UserError(f"{start.name}: the demo's model is only for drawn slides")
        classes_of(areas, self.known)

    def quick_on_everything(self, areas: Survey) -> None:
        gathered, network = self._fit_quickly(list(areas), classes_of(areas))
        scores = quick.estimate(gathered, network, self.options.seed)
        with replacing(self.out) as scratch:
            network.save(scratch, scores=scores, **self._card(areas))

    def run(self, split: Split, areas: Survey) -> Evaluation:
        """Train, and score on what was held out or, if nothing was, on the training data."""
        record: dict[str, Any] = {}
        save: Callable[..., None]
        if method := self._method:
            record, save = {"training": self._fit(method, split)}, method.save
        elif self._start:
            save = continuing.Adjusted(
                self._start, split.training, self.options, self.progress
            ).save
        else:
            save = self._fit_quickly(split.training, split.classes)[1].save
        with replacing(self.out) as scratch:
            save(scratch, **self._card({field: areas[field] for field in split.training}))
            model = load_model(scratch, device=self.options.device)
            evaluation = evaluate(model, split.held_out or split.training, self.progress)
            groups = len({field.group for field in split.held_out})
            of = f"{groups} held-out cases or slides" if groups else "the training data"
            scores = {"of": of, "held_out": bool(groups), **evaluation.scores(), **record}
            model.cards[0].model_copy(update={"scores": scores}).write(scratch)
        shutil.rmtree(self._unfinished, ignore_errors=True)
        return evaluation

    def _fit_quickly(
        self, fields: Sequence[Field], classes: Collection[Label]
    ) -> tuple[list[quick.Gathered], DenseNetwork]:
        encoder = quick.encoder_for(classes, self.options)
        vary = not self.options.drawn_slides_only  # The demo never meets another stain.
        gathered = quick.gather(fields, encoder, self.progress, vary=vary)
        return gathered, quick.fit(gathered, encoder)

    def _fit(self, method: Method, split: Split) -> dict[str, Any]:
        from napari_lacpattern.training.loop.run import fit

        fields, cropping = split.training, method.cropping(split.classes)
        if self._start:
            fields = continuing.holding(self._start, fields, self.progress)
        with _scratch(self._unfinished / "tissue") as folder:
            crops = Crops(fields, cropping, folder, self.progress, self.known)
            return fit(method, crops, self._unfinished, self.progress)

    def _card(self, areas: Survey) -> dict[str, Any]:
        start, info = self._start, self._start.info if self._start else None
        outlines = {info.outlines} if info else {field.outlines for field in areas}
        labelled = {label: sum(a.get(label, 0) for a in areas.values()) for label in CLASSES}
        data = TrainingData(
            description=f"{len(areas)} labelled images or slides",
            sources=sorted(
                {name for field in areas for name in field.names}
                | (start.trained_on if start else set())
            ),
            outlines=outlines.pop() if len(outlines) == 1 else "unknown",
            scant=scant_classes(labelled, info),
            synthetic=any(field.synthetic for field in areas) or bool(info and info.synthetic),
        )
        return {
            "name": legible(self.out.absolute().name),
            "recipe": self.options.recipe,
            "data": data,
            "smallest_mm2": dict(info.smallest_mm2) if info else {},
            "drawn_slides_only": (start or self.options).drawn_slides_only,
        }


@contextlib.contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    """A temporary folder with a fixed name, so that the next run clears up after a killed one."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"{folder.parent.parent}: cannot write: {one_line(error)}") from error
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        with contextlib.suppress(OSError):  # It stays if it holds a checkpoint.
            folder.parent.rmdir()
