"""Starting a torchvision network from ImageNet weights."""

from __future__ import annotations

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from napari_lacpattern.errors import UserError, one_line

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)


def start_from(weights: Path, network: nn.Module) -> None:
    """Load every layer but the last linear one, which is new. Any other misfit is an error."""
    try:
        state = load_file(weights)
    except (OSError, SafetensorError) as error:
        raise UserError(f"{weights}: not a safetensors file: {one_line(error)}") from error
    linear = [name for name, layer in network.named_modules() if isinstance(layer, nn.Linear)]
    for name, tensor in network.state_dict().items():
        if name.rpartition(".")[0] in linear[-1:] or name.endswith("num_batches_tracked"):
            continue
        if name not in state or state[name].shape != tensor.shape:
            raise UserError(f"{weights}: the weights of another network; {name} does not fit")
        tensor.copy_(state[name])
