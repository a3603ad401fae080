"""One step on trial, which a GPU must take as the CPU does before it is trusted with a run."""

from __future__ import annotations

import copy
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from napari_lacpattern.errors import one_line
from napari_lacpattern.geometry import Bytes, Floats
from napari_lacpattern.models.running.devices import turn_on
from napari_lacpattern.models.running.notices import say
from napari_lacpattern.training.crops import Crops

_CROPS = 4
_LOSS_TOLERANCE = 0.05
_GRADIENT_TOLERANCE = 0.5  # Of its length. One that is no further off still leads downhill.


def cross_entropy(module: nn.Module, pixels: Tensor, targets: Tensor, half: bool) -> Tensor:
    """Over the labelled pixels."""
    with torch.autocast(pixels.device.type, torch.bfloat16) if half else nullcontext():
        logits: Tensor = module(pixels)
    surprise = -logits.float().reshape(targets.shape).log_softmax(dim=1)
    return (targets * surprise).sum() / targets.sum().clamp(min=1e-12)


def working_device(module: nn.Module, crops: Crops, device: str) -> tuple[str, bool]:
    """Where to train, and whether in half precision."""
    if device == "cpu":
        return device, False
    batch = crops.batch(_CROPS, np.random.default_rng(0))
    loss, gradient = _step(module, batch, "cpu", half=False)
    notice = ""
    for half in (True, False):
        try:
            if half and not _has_bfloat16(device):
                continue
            # An untrained network magnifies TF32's rounding, which must not cost a sound GPU.
            with turn_on(device), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                its_loss, its_gradient = _step(module, batch, device, half)
        except Exception as error:  # Each backend has errors of its own.
            problem = one_line(error)
        else:
            is_close = (its_gradient - gradient).norm() <= _GRADIENT_TOLERANCE * gradient.norm()
            if is_close and abs(its_loss - loss) <= _LOSS_TOLERANCE * max(loss, 0.1):
                if notice:
                    say(notice)
                return device, half
            problem = "its step is not the CPU's"
        notice = f"Half precision failed on {device} ({problem}); training in full precision."
    say(f"Training failed on {device} ({problem}); using the CPU.")
    return "cpu", False


def _has_bfloat16(device: str) -> bool:
    if not device.startswith("cuda"):
        return False
    with torch.cuda.device(device):
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))


def _step(
    module: nn.Module, batch: tuple[Bytes, Floats], device: str, half: bool
) -> tuple[float, Tensor]:
    """The loss and its gradient, on a copy that draws no random numbers."""
    module = copy.deepcopy(module).to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    for layer in module.modules():
        if "Drop" in type(layer).__name__:  # Dropout, and timm's DropPath and DropBlock.
            layer.eval()
    pixels, targets = (torch.from_numpy(part).to(device).float() for part in batch)
    loss = cross_entropy(module, pixels, targets, half)
    loss.backward()
    gradients = [each.grad.cpu().flatten() for each in module.parameters() if each.grad is not None]
    return loss.item(), torch.cat(gradients)
