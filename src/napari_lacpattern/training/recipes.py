"""Training a model folder by a named recipe."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.files import replacing, require_free_folder
from napari_lacpattern.models.card import TrainingData
from napari_lacpattern.models.dense import DenseNetwork
from napari_lacpattern.models.devices import choose_device
from napari_lacpattern.models.model import load_model
from napari_lacpattern.progress import Progress, silent
from napari_lacpattern.training import quick
from napari_lacpattern.training.crops import Crops
from napari_lacpattern.training.evaluation import Evaluation, evaluate
from napari_lacpattern.training.fields import Field
from napari_lacpattern.training.options import Options
from napari_lacpattern.training.split import (
    VALIDATION_SHARE,
    Split,
    Survey,
    classes_of,
    hold_out,
    survey,
)

if TYPE_CHECKING:
    from napari_lacpattern.training.loop.trainee import Trainee

__all__ = ["RECIPES", "Options", "Recipe", "Training", "train"]

_TILES = "gertych:Gertych"


@dataclass(frozen=True)
class Recipe:
    summary: str
    trainee: str | None = None
    """`module:class` in `loop`. It is given by name, as importing it imports torch."""
    holds_out_from_mm2: float = 0
    """With less labelled tissue than this, none can be spared for validation."""


RECIPES = {
    "quick": Recipe("A linear head on a frozen encoder; the fastest by far"),
    "finetune": Recipe("The same network trained end to end", "finetune:Finetune", 20),
    "alexnet": Recipe("Gertych's AlexNet with batch norm, from scratch", _TILES),
    "alexnet-pretrained": Recipe("Gertych's AlexNet from ImageNet weights that you name", _TILES),
    "googlenet": Recipe("Gertych's GoogLeNet, from scratch", _TILES),
    "resnet50": Recipe("Gertych's ResNet-50, from scratch", _TILES),
    "deeplab": Recipe("Zhao's DeepLab v3 segmenter on ResNet-50; needs a GPU", "zhao:Zhao"),
}


def train(
    fields: Sequence[Field], out: Path, options: Options | None = None, progress: Progress = silent
) -> None:
    """Write a model to the new folder `out`. After an interruption, the same call resumes."""
    options = options or Options()
    training = Training(out, options, progress)
    areas = survey(fields, progress)
    if options.recipe == "quick" and not options.validation:
        training.quick_on_everything(areas)
        return
    share = options.validation
    if share is None:
        total = sum(sum(by_class.values()) for by_class in areas.values())
        share = VALIDATION_SHARE * (total >= RECIPES[options.recipe].holds_out_from_mm2)
    training.run(hold_out(areas, share, options.seed))


class Training:
    """Making one refuses, before any long work, options that cannot be carried out."""

    def __init__(self, out: Path, options: Options, progress: Progress) -> None:
        self.out, self.options, self.progress = out, options, progress
        if options.recipe not in RECIPES:
            raise UserError(f"recipe {options.recipe!r}: use one of {', '.join(RECIPES)}")
        name = RECIPES[options.recipe].trainee
        if options.wsinfer and name != _TILES:
            tiles = ", ".join(key for key, recipe in RECIPES.items() if recipe.trainee == _TILES)
            raise UserError(f"{options.recipe}: WSInfer's format holds only tile models: {tiles}")
        require_free_folder(out)
        choose_device(options.device)
        self._unfinished = out.absolute().parent / f".{out.absolute().name}.unfinished"
        self._trainee: Trainee | None = None
        if name:
            self._trainee = resolve_name(f"napari_lacpattern.training.loop.{name}")(options)

    def quick_on_everything(self, areas: Survey) -> None:
        gathered, network = self._fit_quickly(list(areas), classes_of(areas))
        scores = quick.estimate(gathered, network, self.options.seed)
        with replacing(self.out) as scratch:
            network.save(scratch, scores=scores, **self._card(list(areas)))

    def run(self, split: Split) -> Evaluation:
        """Train, and score on what was held out or, if nothing was, on the training data."""
        if trainee := self._trainee:
            record, save = {"training": self._fit(trainee, split)}, trainee.save
        else:
            record, save = {}, self._fit_quickly(split.training, split.classes)[1].save
        with replacing(self.out) as scratch:
            save(scratch, **self._card(split.training))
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
        gathered = quick.gather(fields, encoder, self.progress)
        return gathered, quick.fit(gathered, encoder)

    def _fit(self, trainee: Trainee, split: Split) -> dict[str, Any]:
        from napari_lacpattern.training.loop.run import fit

        with _scratch(self._unfinished / "tissue") as folder:
            crops = Crops(split.training, trainee.cropping(split.classes), folder, self.progress)
            return fit(trainee, crops, self._unfinished, self.progress)

    def _card(self, fields: Sequence[Field]) -> dict[str, Any]:
        outlines = {field.outlines for field in fields}
        data = TrainingData(
            description=f"{len(fields)} labelled images or slides",
            sources=sorted({field.slide for field in fields}),
            outlines=outlines.pop() if len(outlines) == 1 else "unknown",
            synthetic=any(field.synthetic for field in fields),
        )
        return {
            "name": self.out.absolute().name,
            "recipe": self.options.recipe,
            "data": data,
            "drawn_slides_only": self.options.drawn_slides_only,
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
