"""Running a blueprint's module: in ONNX Runtime on the CPU, in torch on a GPU."""

from __future__ import annotations

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Bytes
from napari_lacpattern.models.blueprint import Blueprint
from napari_lacpattern.models.devices import choose_device, cpu_count
from napari_lacpattern.models.export import exported, quantised

_Run = Callable[[Bytes], Any]

log = logging.getLogger(__name__)


class Runner(ABC):
    """Calls are taken one at a time, so that one thread reads the slide while another computes."""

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

    def has_int8(self) -> bool:
        return False

    def in_int8(self, batch: Bytes) -> Any:
        """A quicker and rougher output, where `has_int8`."""
        return self(batch)

    def zeros(self, shape: tuple[int, ...]) -> Any:
        return np.zeros(shape, np.float32)

    def fetch(self, array: Any) -> NDArray[Any]:
        return np.asarray(array)


class OnnxRunner(Runner):
    _BATCH = 4  # Larger batches leave the CPU's cache, and are slower.

    def warm_up(self) -> None:
        with self._turn:
            _ = self._run

    def __call__(self, batch: Bytes) -> Any:
        with self._turn:
            return self._in_batches(self._run, batch)

    def has_int8(self) -> bool:
        with self._turn:
            return self._run_int8 is not None

    def in_int8(self, batch: Bytes) -> Any:
        with self._turn:
            return self._in_batches(self._run_int8 or self._run, batch)

    def _in_batches(self, run: _Run, batch: Bytes) -> Any:
        starts = range(0, len(batch), self._BATCH)
        return np.concatenate([run(batch[i : i + self._BATCH]) for i in starts])

    @cached_property
    def _run(self) -> _Run:
        if path := exported(self.blueprint):
            return _session(path)
        log.warning("%s has no ONNX form, so it runs more slowly", self.blueprint.weights)
        in_torch = TorchRunner(self.blueprint, "cpu")
        in_torch.warm_up()
        return lambda batch: in_torch.fetch(in_torch(batch))

    @cached_property
    def _run_int8(self) -> _Run | None:
        return _session(path) if (path := quantised(self.blueprint)) else None


def _session(path: Path) -> _Run:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cpu_count()
    # Idle threads that spin would take the cores from the window and from the slide reader.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda batch: session.run(None, {"pixels": batch})[0]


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
