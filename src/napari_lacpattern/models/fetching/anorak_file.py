"""From ANORAK's Keras checkpoint to a model folder of ours.

Only arrays are read. The file also holds Python bytecode, which is never looked at.
"""

from __future__ import annotations

import hashlib
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.files import machine_cache, replacing
from napari_lacpattern.geometry import Floats
from napari_lacpattern.models.card import CARD, Card, TrainingData
from napari_lacpattern.models.kinds import anorak
from napari_lacpattern.models.kinds.anorak_layers import (
    BatchNorm,
    Convolution,
    Layer,
    Linear,
    layers,
)

SUFFIXES = (".h5", ".hdf5")
MAX_BYTES = 1_000_000_000
OUTPUTS = (
    Label.NON_TUMOUR,
    Label.CRIBRIFORM,
    Label.MICROPAPILLARY,
    Label.SOLID,
    Label.PAPILLARY,
    Label.ACINAR,
    Label.LEPIDIC,
)
_SMALLEST_MM2 = {
    Label.CRIBRIFORM: 0.0149,
    Label.SOLID: 0.0149,
    Label.PAPILLARY: 0.0149,
    Label.LEPIDIC: 0.0496,
}
_NAMED_BY_KERAS = re.compile(r"(conv2d|batch_normalization|dense)(?:_(\d+))?")


def folder_of(checkpoint: Path) -> Path:
    """The checkpoint's model folder, which is made on first use."""
    try:
        if checkpoint.stat().st_size > MAX_BYTES:
            raise UserError(f"{checkpoint}: larger than {MAX_BYTES // 10**9} GB")
        with checkpoint.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UserError(f"{checkpoint}: {one_line(error)}") from error
    folder = machine_cache() / "models" / digest[:32]
    if not is_converted(folder):
        convert(checkpoint, folder, f"{checkpoint.stem} (ANORAK's network)")
    return folder


def is_converted(folder: Path) -> bool:
    return (folder / CARD).is_file() and (folder / anorak.WEIGHTS).is_file()


def convert(checkpoint: Path, folder: Path, name: str, description: str = "") -> None:
    card = Card(
        kind="anorak",
        name=name,
        classes=OUTPUTS,
        mpp=anorak.WINDOW_MPP,
        smallest_mm2=_SMALLEST_MM2,
        data=TrainingData(description=description, outlines="structures"),
    )
    weights = safetensors.numpy.save(_read(checkpoint))
    # File by file, so that workers which all do this at once get in nobody's way.
    for file, data in {anorak.WEIGHTS: weights, CARD: card.to_bytes()}.items():
        with replacing(folder / file) as scratch:
            scratch.write_bytes(data)


def _read(checkpoint: Path) -> dict[str, Floats]:
    """The arrays, in torch's layout and under its names."""
    import h5py

    try:
        with h5py.File(checkpoint, "r") as file:
            found = _renumbered(_arrays_by_layer(file))
            expected = layers(len(OUTPUTS))
            for name in sorted(found.keys() - expected.keys()):
                raise ValueError(f"it has an extra layer, {name}")
            weights: dict[str, Floats] = {}
            for name, layer in expected.items():
                weights |= _layer_weights(name, layer, found.get(name, []))
            return weights
    except (OSError, RuntimeError, KeyError) as error:
        cause = "cut short" if "truncated" in str(error) else "damaged, or not an HDF5 file"
        raise UserError(f"{checkpoint}: the file is {cause}; download it again") from error
    except (ValueError, TypeError) as error:
        raise UserError(f"{checkpoint}: not ANORAK's checkpoint: {one_line(error)}") from error


def _arrays_by_layer(file: Any) -> dict[str, list[Any]]:
    """Each layer's arrays, unread and in Keras' order. Links to other files are not followed."""
    import h5py

    stored: dict[str, Any] = {}
    file.visititems(stored.__setitem__)
    root = "model_weights/" if "model_weights" in stored else ""
    found: dict[str, list[Any]] = {}
    for path, group in list(stored.items()):
        if path.startswith(root) and "/" not in (layer := path.removeprefix(root)):
            for name in np.asarray(group.attrs.get("weight_names", []), "S").astype(str):
                if not isinstance(array := stored.pop(f"{path}/{name}", None), h5py.Dataset):
                    raise ValueError(f"the array {name} is missing")
                found.setdefault(layer, []).append(array)
    for path, item in stored.items():
        if path.startswith(root) and isinstance(item, h5py.Dataset):
            raise ValueError(f"it has an extra array, {path.removeprefix(root)}")
    return found


def _renumbered(found: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """Keras goes on counting from the last network that it built, so only the order counts."""
    named: dict[str, list[Any]] = {}
    numbered: dict[str, dict[int, list[Any]]] = defaultdict(dict)
    for name, arrays in found.items():
        if match := _NAMED_BY_KERAS.fullmatch(name):
            numbered[match[1]][int(match[2] or 0)] = arrays
        else:
            named[name] = arrays
    for kind, by_number in numbered.items():
        wanted = sum(name.startswith(f"{kind}_") for name in layers(len(OUTPUTS)))
        if len(by_number) != wanted:
            fault = "an extra one" if len(by_number) > wanted else "one is missing"
            raise ValueError(f"it has {len(by_number)} {kind} layers, not {wanted}: {fault}")
        named |= {f"{kind}_{n}": by_number[key] for n, key in enumerate(sorted(by_number))}
    return named


def _layer_weights(name: str, layer: Layer, arrays: list[Any]) -> dict[str, Floats]:
    shapes: dict[str, tuple[int, ...]]
    match layer:
        case Convolution(side, inputs, outputs):
            shapes = {"weight": (side, side, inputs, outputs)}
        case BatchNorm(channels):
            shapes = dict.fromkeys(["weight", "bias", "running_mean", "running_var"], (channels,))
        case Linear(inputs, outputs):
            shapes = {"weight": (inputs, outputs), "bias": (outputs,)}
    if len(arrays) != len(shapes):
        fault = "an extra array" if len(arrays) > len(shapes) else "an array missing"
        raise ValueError(f"the layer {name} has {fault}" if arrays else f"{name} is missing")
    weights = {}
    for (part, shape), array in zip(shapes.items(), arrays, strict=True):
        if array.shape != shape:
            raise ValueError(f"an array of {name} has the shape {array.shape}, not {shape}")
        if array.external or array.is_virtual:
            raise ValueError(f"an array of {name} lies in another file")
        if array.dtype.kind != "f" or not np.isfinite(values := array[()]).all():
            raise ValueError(f"an array of {name} does not hold finite numbers")
        values = values.transpose(3, 2, 0, 1) if values.ndim == 4 else values.T
        weights[f"{name}.{part}"] = np.ascontiguousarray(values, np.float32)
    return weights
