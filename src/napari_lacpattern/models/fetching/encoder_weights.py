"""An encoder's weights as a safetensors file, and what their shapes say of the network."""

from __future__ import annotations

import pickle
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from safetensors import SafetensorError, safe_open

from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.files import machine_cache, replacing
from napari_lacpattern.models.fetching.hub import PICKLED
from napari_lacpattern.models.running.blueprint import digest_of

WEIGHT_FILES = ("model.safetensors", PICKLED)
GIGAPATH_FLASH = "gigapath_tile_enc_dinov2s"
"""Only its makers' package tells timm this name. It is a plain transformer."""

Shapes = Mapping[str, Sequence[int]]

_PLAIN = {
    "pos_embed": 3,
    "patch_embed.proj.weight": 4,
    "blocks.0.attn.qkv.weight": 2,
    "blocks.0.mlp.fc1.weight": 2,
    "blocks.0.mlp.fc2.weight": 2,
}


def safetensors_in(folder: Path) -> Path:
    """A pickle is converted once, so that nothing else reads one and no model folder holds one."""
    if (plain := folder / WEIGHT_FILES[0]).is_file():
        return plain
    status = (pickled := folder / PICKLED).stat()
    name = digest_of(str(pickled.resolve()), status.st_size, status.st_mtime_ns)
    if not (converted := machine_cache() / "encoders" / f"{name}.safetensors").exists():
        _convert(pickled, converted)
    return converted


def shapes_of(weights: Path) -> Shapes:
    try:
        with safe_open(weights, "numpy") as file:
            return {name: file.get_slice(name).get_shape() for name in file.offset_keys()}
    except (OSError, SafetensorError) as error:
        raise UserError(f"{weights}: cannot be loaded: {one_line(error)}") from error


def is_plain_transformer(architecture: str, shapes: Shapes) -> bool:
    """Patches with learned positions, then equal blocks; no convolutional network comes first."""
    return (
        (architecture.startswith("vit_") or architecture == GIGAPATH_FLASH)
        and all(len(shapes.get(name, ())) == axes for name, axes in _PLAIN.items())
        and not any(name.startswith("patch_embed.backbone") for name in shapes)
    )


def _convert(pickled: Path, converted: Path) -> None:
    import torch
    from safetensors.torch import save_file

    try:
        state = torch.load(pickled, "cpu", weights_only=True, mmap=zipfile.is_zipfile(pickled))
    except pickle.UnpicklingError as error:  # Its message advises loading it unsafely.
        raise UserError(f"{pickled}: not loaded, as it is not a file of weights alone") from error
    except Exception as error:  # torch has no one error for a damaged file.
        raise UserError(f"{pickled}: cannot be loaded: {one_line(error)}") from error
    for wrapper in ("model", "state_dict"):
        state = state.get(wrapper, state) if isinstance(state, dict) else state
    if not isinstance(state, dict) or not all(map(torch.is_tensor, state.values())):
        raise UserError(f"{pickled}: not a table of named weights")
    # safetensors refuses tensors that share their memory.
    tensors = {str(name): tensor.detach().contiguous().clone() for name, tensor in state.items()}
    with replacing(converted) as scratch:
        try:
            save_file(tensors, scratch)
        except SafetensorError as error:
            raise OSError(str(error)) from error
