"""What a recipe tells the training loop."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor, nn

from napari_lacpattern.classes import Label
from napari_lacpattern.models.fetching.hub import model_folder
from napari_lacpattern.progress import Progress
from napari_lacpattern.training.crops import Cropping, Crops
from napari_lacpattern.training.options import Options


class Method(ABC):
    """Making one finds its starting weights, so that a wrong name fails before any long work."""

    epochs: int
    most_crops: int | None = None
    """Where the default number of epochs is cut short, though never within the first."""
    cpu_batch: int
    gpu_batch: int
    balanced: bool = True
    """Whether each class weighs the same in the loss."""
    averaged_share: float = 0.0
    """The saved weights are the mean over this last share of the steps."""
    module: nn.Module
    """Pixels to logits, for each cell of a crop. `build` makes it."""

    def __init__(self, options: Options) -> None:
        self.options = options

    @abstractmethod
    def cropping(self, classes: Collection[Label]) -> Cropping: ...

    @abstractmethod
    def build(self, crops: Crops, progress: Progress) -> None: ...

    @abstractmethod
    def optimiser(self, batch_size: int) -> torch.optim.Optimizer: ...

    def decay(self, done: float) -> float:
        """The factor on the learning rate when this share of the run is done."""
        return 1.0

    @abstractmethod
    def recolour(self, pixels: Tensor) -> Tensor:
        """Augment a batch of (crops, height, width, RGB), from 0 to 255."""

    @abstractmethod
    def save(self, folder: Path, **card: Any) -> None:
        """Write a model folder; `card` holds the card's fields that the network cannot know."""


def find_weights(source: str) -> Path:
    """A safetensors file, or the one in a folder or a Hugging Face repository."""
    path = Path(source).expanduser()
    if path.is_file():
        return path
    return model_folder(source, [("model.safetensors",)]) / "model.safetensors"


def save_weights(state: dict[str, Tensor], path: Path, notes: str = "") -> None:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in state.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    mode = path.stat().st_mode
    try:
        save_file(tensors, path, {"notes": notes})
    except SafetensorError as error:
        raise OSError(str(error)) from error
    path.chmod(mode)  # safetensors makes it private, but a model is for sharing.
