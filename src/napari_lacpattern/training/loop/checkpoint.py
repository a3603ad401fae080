"""The state of an unfinished run, as one safetensors file with the losses as JSON in its header."""

from __future__ import annotations

import json
import logging
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from safetensors import SafetensorError, safe_open
from torch import Tensor, empty_like, nn
from torch.optim import Optimizer

from napari_lacpattern.files import replacing
from napari_lacpattern.training.loop.method import save_weights

log = logging.getLogger(__name__)


@dataclass
class Checkpoint:
    """Each step seeds itself, so there is no random state to keep."""

    path: Path
    modules: nn.Module
    optimiser: Optimizer
    losses: list[float] = field(default_factory=list)
    """One for each step that is done."""

    def save(self) -> None:
        tensors = {f"module/{name}": value for name, value in self.modules.state_dict().items()}
        for index, state in self.optimiser.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": value for name, value in state.items()}
        with replacing(self.path) as scratch:
            save_weights(tensors, scratch, json.dumps(self.losses))

    def resume(self) -> None:
        if not self.path.exists():
            return
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        try:
            with safe_open(self.path, "pt") as file:
                losses = json.loads(file.metadata()["notes"])
                for key in file.offset_keys():
                    owner, name = key.split("/")
                    parts[owner][name] = file.get_tensor(key).clone()
        except (OSError, SafetensorError, ValueError):
            log.warning("%s is damaged, so training starts again", self.path)
            return
        self.modules.load_state_dict(parts.pop("module"))
        parameters = [each for group in self.optimiser.param_groups for each in group["params"]]
        state = {int(index): tensors for index, tensors in parts.items()}
        for index, tensors in state.items():
            for name, tensor in tensors.items():
                if tensor.ndim:  # Fused optimisers expect it to be laid out like the weights.
                    tensors[name] = empty_like(parameters[index]).copy_(tensor)
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})
        self.losses[:] = losses
