"""The costly half of a dense network, whose output is cached: features for every cell."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, model_validator

from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.files import read_settings
from napari_lacpattern.geometry import Box, Bytes, Floats
from napari_lacpattern.models.fetching.encoder_weights import (
    GIGAPATH_FLASH,
    WEIGHT_FILES,
    Shapes,
    is_plain_transformer,
    safetensors_in,
    shapes_of,
)
from napari_lacpattern.models.fetching.hub import model_folder
from napari_lacpattern.models.running.answers import NOT_A_NUMBER
from napari_lacpattern.models.running.blueprint import Blueprint, digest_of
from napari_lacpattern.models.running.runners import runner_for

DEFAULT_ENCODER = "timm/resnet18.a1_in1k"
CONTEXT = 2
"""A head sees a cell's features, and their mean over the cells up to this far away."""

_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}

Features = NDArray[np.int8]
"""One block and its context, as (1 + cells, features): cells in reading order, after a first row
of exponents e. A value v stands for v × 2^(e/4). It is a quarter the size of floats."""


class EncoderSettings(BaseModel, frozen=True, extra="forbid"):
    architecture: str
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    mpp: float = Field(default=1.5, ge=0.05, le=50)
    cell_px: int = Field(default=16, ge=4, le=64)
    stride: int = Field(default=16, ge=2, le=64)
    """The network is run up to its last stage that is no coarser than this."""
    block_cells: int = Field(default=40, ge=4, le=128)
    margin_cells: int = Field(default=4, ge=CONTEXT, le=32)
    turns: Literal[1, 4] = 1
    """With 4, the features are the mean over the block's quarter turns, at four times the cost."""
    arguments: dict[str, Any] = {}
    """What timm needs to build the network, where that is not the architecture's default."""

    @property
    def network_options(self) -> dict[str, Any]:
        """The arguments of `CellFeatures`."""
        names = {"architecture", "mean", "std", "cell_px", "stride", "arguments"}
        # They are part of the key under which workspaces keep maps and lessons.
        return self.model_dump(include=names | {"turns"} if self.turns > 1 else names)

    @property
    def is_transformer(self) -> bool:
        """It has learned its positions, and takes only the size that it was trained on."""
        return "img_size" in self.arguments

    @property
    def input_px(self) -> int:
        return (self.block_cells + 2 * self.margin_cells) * self.cell_px

    def pixel_box(self, block: tuple[int, int]) -> Box:
        inner = Box.of_block(block, self.block_cells * self.cell_px)
        return inner.grown(self.margin_cells * self.cell_px)

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        if self.input_px > 4096:
            raise ValueError("a block with its margin is over 4096 pixels a side")
        return self


class _TimmConfig(BaseModel):
    class Preprocessing(BaseModel):
        mean: tuple[float, float, float]
        std: tuple[float, float, float]
        input_size: tuple[int, int, int] = (3, 224, 224)
        fixed_input_size: bool = False

    architecture: str
    pretrained_cfg: Preprocessing
    model_args: dict[str, Any] = {}
    num_heads: int | None = None

    @model_validator(mode="before")
    @classmethod
    def _complete_flash(cls, given: Any) -> Any:
        """Its statistics are ImageNet's, where its config leaves them to its makers' package."""
        if isinstance(given, dict) and given.get("architecture") == GIGAPATH_FLASH:
            stated = given.get("pretrained_cfg")
            return given | {
                "pretrained_cfg": _IMAGENET | (stated if isinstance(stated, dict) else {})
            }
        return given

    def settings(self, shapes: Shapes) -> dict[str, Any]:
        given = self.pretrained_cfg
        arguments = ({"num_heads": self.num_heads} if self.num_heads else {}) | self.model_args
        settings = given.model_dump(include={"mean", "std"}) | {"architecture": self.architecture}
        if self.architecture == GIGAPATH_FLASH:
            settings["mpp"] = 0.5
        named = re.search(r"patch(\d+)", self.architecture)
        patch: Any = named and int(named[1])
        side: Any = given.input_size[-1]
        if is_plain_transformer(self.architecture, shapes):
            # Their names and configs can misstate both, and whether the size is fixed.
            patch = shapes["patch_embed.proj.weight"][-1]
            side = patch * math.isqrt(shapes["pos_embed"][1])
        elif not given.fixed_input_size:
            return settings | {"arguments": arguments}
        # A transformer has learned its positions, so a block is just as large as it was trained on.
        side, patch = arguments.get("img_size", side), arguments.get("patch_size", patch)
        side = side[-1] if isinstance(side, list) else side
        cell_px = patch if patch in range(12, 21) else 16
        cells, rest = divmod(side, cell_px)
        if rest:
            raise ValueError(f"its input of {side} pixels is not a whole number of cells")
        margin = max(CONTEXT, cells // 10)
        return settings | {
            "arguments": arguments | {"img_size": side},
            "cell_px": cell_px,
            "block_cells": cells - 2 * margin,
            "margin_cells": margin,
        }


class Encoder:
    def __init__(self, weights: Path, settings: EncoderSettings, device: str = "auto") -> None:
        self.weights = weights
        self.settings = settings
        blueprint = Blueprint(
            builder="encoder:packed_features",
            weights=weights,
            options=settings.network_options | {"trim": settings.margin_cells - CONTEXT},
            input_px=settings.input_px,
        )
        self.runner = runner_for(blueprint, device)
        self.key = digest_of(blueprint.digest, settings.mpp)

    @classmethod
    def pretrained(
        cls, source: str = DEFAULT_ENCODER, device: str = "auto", **changes: Any
    ) -> Self:
        """A timm model's folder or Hugging Face id. `changes` are fields of `EncoderSettings`."""
        folder = model_folder(source, [("config.json", name) for name in WEIGHT_FILES])
        config = read_settings(folder / "config.json", _TimmConfig)
        shapes = shapes_of(weights := safetensors_in(folder))
        try:
            settings = EncoderSettings.model_validate(config.settings(shapes) | changes)
        except (ValueError, TypeError) as error:
            raise UserError(f"{folder / 'config.json'}: {one_line(error)}") from error
        return cls(weights, settings, device)

    def encode(self, pixels: Bytes) -> Features:
        features: Features = self.runner.fetch(self.runner(pixels[None]))[0]
        if (features[0] == NOT_A_NUMBER).any():
            raise FloatingPointError("its answer is not a number")
        return features


def unpack(features: Features) -> tuple[NDArray[np.int8], Floats]:
    """The values as (rows, columns, features), and the scale of each feature."""
    side = round((len(features) - 1) ** 0.5)
    return features[1:].reshape(side, side, -1), np.exp2(features[0] / np.float32(4))


def describe(features: Features, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> Floats:
    """What a head sees of some cells of a block: (cells, own or context, features)."""
    values, scale = unpack(features)
    window = np.arange(2 * CONTEXT + 1)
    around = values[rows[:, None, None] + window[:, None], columns[:, None, None] + window]
    context = around.sum(axis=(1, 2), dtype=np.int16) / np.float32(len(window) ** 2)
    return np.stack([around[:, CONTEXT, CONTEXT] * scale, context * scale], axis=1)
