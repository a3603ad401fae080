"""A timm network, run once over a block to give features for each cell."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors.torch import load_file
from timm.layers.mlp import SwiGLUPacked
from timm.models import is_model_in_modules
from torch import Tensor, nn
from torch.nn import functional

from napari_lacpattern.models.fetching.encoder_weights import (
    GIGAPATH_FLASH,
    Shapes,
    is_plain_transformer,
)
from napari_lacpattern.models.nets.common import Normalise
from napari_lacpattern.models.running.answers import NOT_A_NUMBER

_STAGES = 4
_DINOV2_HEAD = 64  # The width of each head in the family that has SwiGLU, such as UNI2-h.
_LOADING_ARGUMENTS = ("pretrained", "checkpoint", "cache", "features_only")


class CellFeatures(nn.Module):
    """The deepest stages that are no coarser than `stride`, pooled to cells and stacked.

    Of stages with one stride only the last counts, so a plain transformer gives its last layer.
    """

    def __init__(
        self,
        weights: Path,
        architecture: str,
        mean: list[float],
        std: list[float],
        cell_px: int,
        stride: int,
        arguments: dict[str, Any],
        turns: int = 1,
    ) -> None:
        super().__init__()
        self.normalise = Normalise(mean, std)
        self.cell_px, self.turns = cell_px, turns
        state = load_file(weights)
        backbone = _create(architecture, arguments, state)
        last = {stage["reduction"]: index for index, stage in enumerate(backbone.feature_info)}
        coarsest = max(stride, min(last))
        self.stages = [index for step, index in last.items() if step <= coarsest][-_STAGES:]
        self.is_plain = len(last) == 1
        backbone.prune_intermediate_layers(self.stages, prune_norm=not self.is_plain)
        _load(backbone, state)
        self.backbone = backbone

    def forward(self, pixels: Tensor) -> Tensor:
        """Features of shape (batch, features, rows, columns)."""
        planes = self.normalise(pixels)
        total = self._of(planes)
        for _ in range(1, self.turns):
            planes = _turned(planes)
            total = _turned(total) + self._of(planes)
        return _turned(total) / self.turns if self.turns > 1 else total

    def _of(self, planes: Tensor) -> Tensor:
        stages = self.backbone.forward_intermediates(
            planes,
            indices=self.stages,
            norm=self.is_plain,
            stop_early=True,
            intermediates_only=True,
        )
        rows = int(planes.shape[2]) // self.cell_px
        return torch.cat([_to_cells(stage, rows) for stage in stages], 1)


def _turned(planes: Tensor) -> Tensor:
    """By a quarter. ONNX has no `rot90`."""
    return planes.transpose(2, 3).flip(2)


def _create(architecture: str, arguments: dict[str, Any], state: dict[str, Tensor]) -> Any:
    shapes = {name: tensor.shape for name, tensor in state.items()}
    is_plain = is_plain_transformer(architecture, shapes)
    if architecture == GIGAPATH_FLASH:
        architecture = "vit_small_patch16_224"
    if not timm.is_model(architecture):  # timm would fetch a name such as "hf-hub:...".
        raise ValueError(f"timm has no architecture {architecture!r}")
    for name in arguments:
        if name.startswith(_LOADING_ARGUMENTS):  # timm would fetch or unpickle what they name.
            raise ValueError(f"the argument {name!r} is not allowed")
    # Pathology transformers often have layer scales that their configuration does not mention.
    if "blocks.0.ls1.gamma" in state:
        arguments = {"init_values": 1.0, **arguments}
    if is_plain and is_model_in_modules(architecture, ["vision_transformer"]):
        arguments = _completed(architecture, arguments, shapes)
    arguments = {**arguments, "num_classes": 0}
    backbone = timm.create_model(architecture, **arguments)
    if not hasattr(backbone, "prune_intermediate_layers"):
        raise ValueError(f"timm gives no feature maps for {architecture}")
    return backbone


def _completed(architecture: str, stated: dict[str, Any], shapes: Shapes) -> dict[str, Any]:
    """Pathology encoders borrow a name of timm's, and leave the differences to their loaders."""
    _, positions, width = shapes["pos_embed"]
    hidden = shapes["blocks.0.mlp.fc1.weight"][0]
    arguments = {
        "patch_size": shapes["patch_embed.proj.weight"][-1],
        "embed_dim": width,
        "depth": len({name.split(".")[1] for name in shapes if name.startswith("blocks.")}),
        "mlp_ratio": (hidden + 0.5) / width,  # timm rounds the product down.
        "reg_tokens": shapes["reg_token"][1] if "reg_token" in shapes else 0,
        "no_embed_class": math.isqrt(positions) ** 2 == positions,
        **stated,
    }
    if is_gated := hidden == 2 * shapes["blocks.0.mlp.fc2.weight"][1]:
        arguments |= {"mlp_layer": SwiGLUPacked, "act_layer": nn.SiLU}
    # The heads alone leave no trace in the shapes, and a wrong count would still run.
    if "num_heads" not in stated and "embed_dim" not in stated:
        usual: Any = timm.create_model(architecture, depth=1, num_classes=0)
        if usual.embed_dim != width:
            if not is_gated or width % _DINOV2_HEAD:
                raise ValueError(
                    f"it is not as wide as {architecture}; give num_heads in model_args"
                )
            arguments["num_heads"] = width // _DINOV2_HEAD
    return arguments


def _load(backbone: nn.Module, state: dict[str, Tensor]) -> None:
    """Weights of pruned layers may be left over, but none of a layer that is run."""
    missing, unused = backbone.load_state_dict(state, strict=False)
    if missing:
        raise ValueError(f"the weights lack {missing[0]}")
    kept = {tuple(name.split(".")[:2]) for name in backbone.state_dict()}
    for name in unused:
        if name == "reg_token" or tuple(name.split(".")[:2]) in kept:
            raise ValueError(f"the architecture has no place for {name}")


def _to_cells(stage: Tensor, rows: int) -> Tensor:
    step, rest = divmod(int(stage.shape[2]), rows)
    if rest:
        return functional.interpolate(stage, size=(rows, rows), mode="bilinear")
    return functional.avg_pool2d(stage, step)


class _Pack(nn.Module):
    """To the layout of `encoder.Features`, before the features leave the device."""

    def __init__(self, trim: int) -> None:
        super().__init__()
        self.trim = trim

    def forward(self, features: Tensor) -> Tensor:
        inner = slice(self.trim, -self.trim or None)
        cells = features[:, :, inner, inner].float().flatten(2).transpose(1, 2)
        peak = cells.abs().amax(dim=1, keepdim=True)
        exponent = torch.ceil(4 * torch.log2(peak / 127)).clamp(-127, 127)
        values = torch.round(cells / 2 ** (exponent / 4))
        exponent = torch.where(peak < torch.inf, exponent, float(NOT_A_NUMBER))
        return torch.cat([exponent, values], dim=1).to(torch.int8)


def packed_features(weights: Path, trim: int, **encoder: Any) -> nn.Module:
    return nn.Sequential(CellFeatures(weights, **encoder), _Pack(trim))
