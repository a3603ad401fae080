"""The one training loop."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Bytes, Floats
from napari_lacpattern.models.running.blueprint import digest_of
from napari_lacpattern.models.running.devices import choose_device, is_out_of_memory, turn_on
from napari_lacpattern.progress import Progress
from napari_lacpattern.training.crops import Crops
from napari_lacpattern.training.loop.checkpoint import Checkpoint
from napari_lacpattern.training.loop.method import Method
from napari_lacpattern.training.loop.trial import cross_entropy, working_device

_SAVE_EVERY_S = 60
_MAX_GRADIENT = 5.0
_CROPS_A_CLASS_TO_WEIGH = 24
_LOSSES_IN_CARD = 20


def fit(method: Method, crops: Crops, folder: Path, progress: Progress) -> dict[str, Any]:
    """Train `method.module`, going on from the checkpoint of the same run if `folder` has one.

    Returns a record of the run, for the card.
    """
    options = method.options
    _seed(options.seed, 0)
    method.build(crops, progress)
    device, half = working_device(method.module, crops, choose_device(options.device))
    size = options.batch_size or (method.cpu_batch if device == "cpu" else method.gpu_batch)
    steps = _steps(method, crops, size)
    with _using(device, size):
        run = _Run(method, crops, size, steps, device, half)
    settings = asdict(replace(options, device="", wsinfer=False))
    name = digest_of(settings, crops.digest, size, steps)
    checkpoint = Checkpoint(folder / f"{name}.safetensors", run.modules, run.optimiser)
    with _using(device, size):
        checkpoint.resume()
    losses, saved = checkpoint.losses, time.monotonic()

    def save() -> None:
        with turn_on(device):
            checkpoint.save()

    def report() -> None:
        try:
            progress("Training", len(losses), steps)
        except BaseException:
            save()
            raise

    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(run.batch, len(losses))
        for step in range(len(losses), steps):
            report()
            batch, coming = coming.result(), reader.submit(run.batch, step + 1)
            with _using(device, size):
                losses.append(run.step(step, *batch))
            if time.monotonic() - saved > _SAVE_EVERY_S:
                save()
                saved = time.monotonic()
    save()  # Scoring is yet to come, and may be cancelled too.
    progress("Training", steps, steps)
    with turn_on(device):
        run.finish()
    parts = np.array_split(losses, min(steps, _LOSSES_IN_CARD))
    return {
        "seed": options.seed,
        "steps": steps,
        "batch_size": size,
        "epochs": round(steps * size / crops.an_epoch, 1),
        "loss": [round(float(part.mean()), 4) for part in parts],
    }


@contextmanager
def _using(device: str, size: int) -> Iterator[None]:
    try:
        with turn_on(device):
            yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        cause = f"out of memory with {size} crops a batch; use a smaller --batch-size"
        raise UserError(f"device {device}: {cause}") from error


def _running_mean(mean: Tensor, value: Tensor, count: Tensor | int) -> Tensor:
    """torch's own, on CUDA, divides in place, which fails on a batch norm's whole-number count."""
    return mean + (value - mean) / (count + 1)


def _steps(method: Method, crops: Crops, size: int) -> int:
    epochs = method.options.epochs
    an_epoch = math.ceil(crops.an_epoch / size)
    if epochs or method.most_crops is None:
        return (epochs or method.epochs) * an_epoch
    return min(method.epochs * an_epoch, max(an_epoch, method.most_crops // size))


def _seed(seed: int, step: int) -> None:
    torch.manual_seed(int(np.random.SeedSequence([seed, step]).generate_state(1)[0]))


class _Run:
    def __init__(
        self, method: Method, crops: Crops, size: int, steps: int, device: str, half: bool
    ) -> None:
        self.method, self.crops, self.size, self.steps = method, crops, size, steps
        self.device, self._half = device, half
        self.module = method.module.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.average = (
            AveragedModel(self.module, avg_fn=_running_mean, use_buffers=True)
            if method.averaged_share
            else None
        )
        self.modules = nn.ModuleList([self.module, *filter(None, [self.average])])
        self.optimiser = method.optimiser(size)
        self._rates = [group["lr"] for group in self.optimiser.param_groups]
        self._weights = torch.from_numpy(self._class_weights()).to(device)

    def batch(self, step: int) -> tuple[Bytes, Floats]:
        return self.crops.batch(self.size, np.random.default_rng([self.method.options.seed, step]))

    def step(self, step: int, pixels: Bytes, shares: Floats) -> float:
        options, done = self.method.options, (step + 0.5) / self.steps
        _seed(options.seed, step)
        for group, rate in zip(self.optimiser.param_groups, self._rates, strict=True):
            group["lr"] = rate * self.method.decay(done)
        self.optimiser.zero_grad()
        loss = self._loss(*(torch.from_numpy(x).to(self.device) for x in (pixels, shares)))
        loss.backward()
        if not nn.utils.clip_grad_norm_(self.module.parameters(), _MAX_GRADIENT).isfinite():
            raise UserError(f"{options.recipe}: training diverged; try another seed or encoder")
        self.optimiser.step()
        if self.average and done > 1 - self.method.averaged_share:
            self.average.update_parameters(self.module)
        return loss.item()

    def finish(self) -> None:
        if self.average and self.average.n_averaged:
            self.module.load_state_dict(self.average.module.state_dict())
        self.module.cpu().eval()

    def _loss(self, pixels: Tensor, shares: Tensor) -> Tensor:
        pixels = self.method.recolour(pixels.float())
        return cross_entropy(self.module, pixels, shares * self._weights[:, None, None], self._half)

    def _class_weights(self) -> Floats:
        """Classes are centred on equally often, but a thin one fills less of its crops."""
        count = len(self.crops.classes)
        if not self.method.balanced:
            return np.ones(count, np.float32)
        random = np.random.default_rng(self.method.options.seed)
        batches = (self.crops.batch(count, random)[1] for _ in range(_CROPS_A_CLASS_TO_WEIGH))
        amounts = np.sum([shares.sum(axis=(0, 2, 3)) for shares in batches], axis=0)
        return np.asarray(amounts.mean() / np.maximum(amounts, amounts.mean() / 100), np.float32)
