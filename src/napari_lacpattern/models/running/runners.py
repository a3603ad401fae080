"""Running a blueprint's module: in ONNX Runtime on the CPU, in torch on a GPU."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property, partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.geometry import Bytes
from napari_lacpattern.models.running.answers import agree, not_numbers
from napari_lacpattern.models.running.blueprint import Blueprint
from napari_lacpattern.models.running.devices import (
    choose_device,
    is_out_of_memory,
    takes_turns,
    turn_on,
)
from napari_lacpattern.models.running.export import NotExportedError, exported
from napari_lacpattern.models.running.notices import say
from napari_lacpattern.models.running.session import OnnxSession

_MOST_COMPARED = 8  # Of a batch's tiles; each costs the CPU up to a second.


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
        """An array to add up the answer that this thread was last given, so ask for that first."""
        return np.zeros(shape, np.float32)

    def fetch(self, array: Any) -> NDArray[Any]:
        return array if isinstance(array, np.ndarray) else np.asarray(array.cpu())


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
        try:
            return OnnxSession(exported(self.blueprint), self.blueprint)
        except NotExportedError as error:
            in_torch = TorchRunner(self.blueprint, "cpu")
            in_torch.warm_up()  # A file that is no network is refused here, with no notice.
            say(f"{self.blueprint.weights} runs in torch, which is slower: {error}")
            return lambda batch: in_torch.fetch(in_torch(batch))


class TorchRunner(Runner):
    """One device and one precision. Pixels travel as uint8."""

    _batch = 256

    def __init__(self, blueprint: Blueprint, device: str, *, half: bool = False) -> None:
        super().__init__(blueprint, device)
        self.half = half

    def warm_up(self) -> None:
        with self._turn:
            _ = self._module

    def __call__(self, batch: Bytes) -> Any:
        import torch

        pixels = torch.from_numpy(np.array(batch))
        with self._turn, torch.no_grad():
            module = self._module
            while True:
                try:
                    # Not `non_blocking`: on MPS that copies from memory that may have been freed.
                    return torch.cat([module(p.to(self.device)) for p in pixels.split(self._batch)])
                except RuntimeError as error:
                    self._batch = self._smaller_batch(error, len(batch))

    def zeros(self, shape: tuple[int, ...]) -> Any:
        import torch

        return torch.zeros(shape, device=self.device)

    def _smaller_batch(self, error: RuntimeError, size: int) -> int:
        if not is_out_of_memory(error):
            raise error
        if min(self._batch, size) == 1:
            raise UserError(f"device {self.device}: out of memory") from error
        return min(self._batch, size) // 2

    @cached_property
    def _module(self) -> Any:
        import torch

        return self.blueprint.build().to(self.device, torch.float16 if self.half else torch.float32)


class GpuRunner(Runner):
    """Trusts a GPU once it has answered a real batch as the CPU does.

    If it disagrees, or if it ever fails where the CPU does not, the batch is run again one step
    down: from half precision to full, and from there to the CPU. `device` follows.
    """

    def __init__(self, blueprint: Blueprint, device: str) -> None:
        super().__init__(blueprint, device)
        self._runner: Runner = TorchRunner(blueprint, device, half=True)
        self.half = True
        self._is_trusted = False
        self._last = threading.local()

    def warm_up(self) -> None:
        with _saying_the_last() as notices, self._turn, turn_on(self.device):
            while self.device != "cpu":
                try:
                    return self._runner.warm_up()
                except UserError:  # The file is at fault.
                    raise
                except Exception as error:
                    notices.append(self._step_down(one_line(error)))
        return self._runner.warm_up()

    def __call__(self, batch: Bytes) -> Any:
        with self._turn:
            runner, is_trusted = self._runner, self._is_trusted
        if is_trusted and not takes_turns(runner.device):
            # The answer is awaited out of turn, so other threads' batches line up on the device.
            with suppress(Exception):  # It is run again below, where the cause is found.
                if not not_numbers(answer := runner(batch)):
                    self._last.device = runner.device
                    return answer
        return self._with_care(batch)

    def _with_care(self, batch: Bytes) -> Any:
        with _saying_the_last() as notices, self._turn, turn_on(self.device):
            on_cpu = cache(partial(self._on_cpu, batch))
            while self.device != "cpu":
                answer, problem = self._attempt(batch, on_cpu)
                if problem is None:
                    # The caller sums outside our turn, so it must not be given such a tensor.
                    self._last.device = None if takes_turns(self.device) else self.device
                    return answer if self._last.device else self.fetch(answer)
                notices.append(self._step_down(problem))
        self._last.device = None
        return self.fetch(self._runner(batch))

    def zeros(self, shape: tuple[int, ...]) -> Any:
        # Another thread may have stepped down since this one was answered.
        device = getattr(self._last, "device", None)
        return TorchRunner(self.blueprint, device).zeros(shape) if device else super().zeros(shape)

    def _attempt(
        self, batch: Bytes, on_cpu: Callable[[tuple[int, ...]], NDArray[Any]]
    ) -> tuple[Any, str | None]:
        """The answer, or what is wrong with the device. What also fails on the CPU is raised."""
        rows = tuple(np.unique(np.linspace(0, len(batch) - 1, _MOST_COMPARED, dtype=int)).tolist())
        try:
            answer = self._runner(batch)
            odd = not_numbers(answer)  # This waits for the device, so its errors surface here.
            if self._is_trusted and not odd:
                return answer, None
            rows = (*odd[:_MOST_COMPARED], *rows)
            actual = self.fetch(answer)[list(rows)]
        except Exception as error:  # Each backend has errors of its own.
            on_cpu(rows)
            return None, one_line(error)
        expected = on_cpu(rows)
        if not agree(actual, expected):
            return None, "its answer is not a number" if odd else "its answer is not the CPU's"
        # Blank pixels, or an answer that is no number anywhere, show nothing.
        self._is_trusted |= not odd and bool(np.ptp(batch[list(rows)], axis=(1, 2)).any())
        return answer, None

    def _on_cpu(self, batch: Bytes, rows: tuple[int, ...]) -> NDArray[Any]:
        return self.fetch(TorchRunner(self.blueprint, "cpu")(batch[list(rows)]))

    def _step_down(self, problem: str) -> str:
        """Returns the notice of it."""
        device, self._is_trusted = self.device, False
        if self.half:
            self._runner, self.half = TorchRunner(self.blueprint, device), False
            return f"Half precision failed on {device} ({problem}); using full precision."
        self._runner, self.device = OnnxRunner(self.blueprint, "cpu"), "cpu"
        return f"The model failed on {device} ({problem}); using the CPU."


@contextmanager
def _saying_the_last() -> Iterator[list[str]]:
    """Of several steps down, only where they ended is news."""
    notices: list[str] = []
    try:
        yield notices
    finally:
        if notices:
            say(notices[-1])


_loaded: WeakValueDictionary[tuple[str, str], Runner] = WeakValueDictionary()


def runner_for(blueprint: Blueprint, device: str) -> Runner:
    """Networks with the same weights share a runner, as a model and a head learned on it do."""
    device = choose_device(device)
    runner = (OnnxRunner if device == "cpu" else GpuRunner)(blueprint, device)
    return _loaded.setdefault((blueprint.digest, device), runner)
