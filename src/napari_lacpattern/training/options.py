"""What a user may choose about a training run."""

from __future__ import annotations

from dataclasses import dataclass

from napari_lacpattern.errors import UserError
from napari_lacpattern.slide.pixel_size import parse_mpp

RESNET_50 = "timm/resnet50.a1_in1k"


@dataclass(frozen=True)
class Options:
    """None leaves the choice to the recipe."""

    recipe: str = "quick"
    epochs: int | None = None
    """In an epoch, the random crops add up to the labelled area."""
    seed: int = 0
    encoder: str | None = None
    """The folder or Hugging Face id of the weights to start from."""
    device: str = "auto"
    drawn_slides_only: bool = False
    wsinfer: bool = False
    """Also write a tile model in WSInfer's format, to the model's subfolder `wsinfer`."""
    batch_size: int | None = None
    validation: float | None = None
    """The share of the cases or slides to hold out, and score the model on."""
    encoder_mpp: float | None = None
    """The pixel size at which `quick` and `finetune` run their encoder."""
    start: str | None = None
    """The model to go on from, as `load_model` takes it."""

    def __post_init__(self) -> None:
        for name, least in (("epochs", 1), ("batch_size", 2), ("seed", 0)):
            value = getattr(self, name)
            if value is not None and value < least:
                raise UserError(f"{name.replace('_', ' ')} {value}: must be at least {least}")
        if not 0 <= (self.validation or 0) < 1:
            raise UserError(f"validation {self.validation}: must be a share from 0 to under 1")
        if self.encoder_mpp is not None:
            parse_mpp(self.encoder_mpp)
