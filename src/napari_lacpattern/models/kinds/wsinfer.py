"""Model folders in WSInfer's format: `config.json` and `torchscript_model.pt`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, PositiveFloat, model_validator

from napari_lacpattern.classes import ClassName, Label
from napari_lacpattern.files import read_settings
from napari_lacpattern.models.kinds.tile import TileNetwork
from napari_lacpattern.models.kinds.torchscript import gives_probabilities
from napari_lacpattern.models.network import VoteCount
from napari_lacpattern.models.running.blueprint import Blueprint

CONFIG = "config.json"
WEIGHTS = "torchscript_model.pt"

_SPACING_UM = 0.5


class Step(BaseModel):
    name: Literal["Resize", "ToTensor", "Normalize"]
    arguments: dict[str, Any] = {}


class _Preprocessing(BaseModel, extra="forbid"):
    """The arguments of all steps together. One that we do not follow would change the answers."""

    size: int = Field(ge=8, le=2048)
    mean: tuple[float, float, float] = (0, 0, 0)
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (1, 1, 1)
    antialias: Literal[True] = True


class Config(BaseModel):
    spec_version: Literal["1.0"] = "1.0"
    architecture: str = ""
    num_classes: int
    class_names: list[ClassName] = Field(min_length=1)
    patch_size_pixels: int = Field(ge=8, le=8192)
    spacing_um_px: float = Field(ge=0.05, le=50)
    transform: list[Step]

    @model_validator(mode="before")
    @classmethod
    def _name_the_rest(cls, fields: Any) -> Any:
        """Beside a lone tumour class, "Other" can only mean non-tumour."""
        names = fields.get("class_names") if isinstance(fields, dict) else None
        if isinstance(names, list):
            spelled = [str(name).lower().replace("tumor", "tumour") for name in names]
            if sorted(spelled) == ["other", "tumour"]:
                return fields | {"class_names": [n.replace("other", "non-tumour") for n in spelled]}
        return fields

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.num_classes != len(self.class_names):
            raise ValueError("num_classes is not the number of class_names")
        self.preprocessing()
        return self

    def preprocessing(self) -> _Preprocessing:
        arguments: dict[str, Any] = {"size": self.patch_size_pixels}
        for step in self.transform:
            arguments |= step.arguments
        size = arguments["size"]
        if isinstance(size, list) and size and size.count(size[0]) == len(size):
            arguments["size"] = size[0]
        return _Preprocessing(**arguments)


def write_config(
    folder: Path, architecture: str, classes: Sequence[Label], tile_um: float, input_px: int
) -> None:
    """Describe a network that takes RGB from 0 to 1, and does its own normalisation."""
    config = Config(
        spec_version="1.0",
        architecture=architecture,
        num_classes=len(classes),
        class_names=list(classes),
        patch_size_pixels=round(tile_um / _SPACING_UM),
        spacing_um_px=_SPACING_UM,
        transform=[Step(name="Resize", arguments={"size": input_px}), Step(name="ToTensor")],
    )
    text = config.model_dump_json(indent=2, exclude_unset=True)
    (folder / CONFIG).write_text(text, encoding="utf-8")


def load(folder: Path, votes: VoteCount, device: str, *, as_logits: bool = False) -> TileNetwork:
    """`as_logits` is for a base under a head that was fitted to its probabilities' softmax."""
    config = read_settings(folder / CONFIG, Config)
    steps = config.preprocessing()
    single = config.num_classes == 1
    blueprint = Blueprint(
        builder="published:torchscript",
        weights=folder / WEIGHTS,
        options={"mean": steps.mean, "std": steps.std, "single": single},
        input_px=steps.size,
        takes_tiles=True,
    )
    if not as_logits and gives_probabilities(blueprint):
        # An option changes the digest. So votes that were cached with a second softmax are never
        # added to these, and every other network keeps its maps.
        options = blueprint.options | {"probabilities": True}
        blueprint = blueprint.model_copy(update={"options": options})
    outputs = [*config.class_names, Label.NON_TUMOUR] if single else config.class_names
    tile_um = config.patch_size_pixels * config.spacing_um_px
    return TileNetwork(blueprint, outputs, tile_um, votes, device)
