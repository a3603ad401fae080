"""Running a blueprint's module: in ONNX Runtime on the CPU, in torch on a GPU."""

from __future__ import annotations

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Bytes
from napari_lacpattern.models.blueprint import Blueprint
from napari_lacpattern.models.devices import choose_device
from napari_lacpattern.models.export import exported
from napari_lacpattern.models.session import Session

log = logging.getLogger(__name__)


class Runner(ABC):
    """Several threads may call it, so that some read the slide while the network computes."""

    def __init__(self, blueprint: Blueprint, device: str) -> None:
        self.blueprint = blueprint
        self.device = device
        self._turn = threading.Lock()

    @abstractmethod
    def warm_up(self) -> None:
        """Load the module now, rather than at the first call."""

    @abstractmethod
    def __call__(self, batch: Bytes) -> Any:
        """The module's output, still on the device."""

    def zeros(self, shape: tuple[int, ...]) -> Any:
        return np.zeros(shape, np.float32)

    def fetch(self, array: Any) -> NDArray[Any]:
        return np.asarray(array)


class OnnxRunner(Runner):
    def warm_up(self) -> None:
        with self._turn:
            _ = self._run

    def __call__(self, batch: Bytes) -> Any:
        with self._turn:
            run = self._run
        return run(batch)

    @cached_property
    def _run(self) -> Callable[[Bytes], Any]:
        if folder := exported(self.blueprint):
            return Session(folder, self.blueprint)
        log.warning("%s has no ONNX form, so it runs more slowly", self.blueprint.weights)
        in_torch = TorchRunner(self.blueprint, "cpu")
        in_torch.warm_up()
        return lambda batch: in_torch.fetch(in_torch(batch))


class TorchRunner(Runner):
    """Pixels travel as uint8; on a GPU the module runs in half precision."""

    _batch = 256

    def warm_up(self) -> None:
        with self._turn:
            _ = self._module

    def __call__(self, batch: Bytes) -> Any:
        import torch

        pixels = torch.from_numpy(np.array(batch))
        if self.device.startswith("cuda"):
            pixels = pixels.pin_memory()
        with self._turn, torch.no_grad():
            while True:
                try:
                    parts = pixels.split(self._batch)
                    return torch.cat(
                        [self._module(part.to(self.device, non_blocking=True)) for part in parts]
                    )
                except RuntimeError as error:
                    self._batch = self._smaller_batch(error, len(batch))

    def zeros(self, shape: tuple[int, ...]) -> Any:
        import torch

        return torch.zeros(shape, device=self.device)

    def fetch(self, array: Any) -> NDArray[Any]:
        return np.asarray(array.cpu())

    def _smaller_batch(self, error: RuntimeError, size: int) -> int:
        if "out of memory" not in str(error):  # MPS has no error class of its own for it.
            raise error
        if min(self._batch, size) == 1:
            raise UserError(f"device {self.device}: out of memory; use --device cpu") from error
        return min(self._batch, size) // 2

    @cached_property
    def _module(self) -> Any:
        import torch

        precision = torch.float32 if self.device == "cpu" else torch.float16
        return self.blueprint.build().to(self.device, precision)


_loaded: WeakValueDictionary[tuple[str, str], Runner] = WeakValueDictionary()


def runner_for(blueprint: Blueprint, device: str) -> Runner:
    """Networks with the same weights share a runner, as a model and a head learned on it do."""
    device = choose_device(device)
    runner = (OnnxRunner if device == "cpu" else TorchRunner)(blueprint, device)
    return _loaded.setdefault((blueprint.digest, device), runner)
