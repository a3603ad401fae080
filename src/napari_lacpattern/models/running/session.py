"""Running an ONNX export on the CPU's cores."""

from __future__ import annotations

import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_lacpattern.geometry import Bytes
from napari_lacpattern.models.running.blueprint import Blueprint
from napari_lacpattern.models.running.devices import cpu_count
from napari_lacpattern.models.running.export import GRAPH

_BATCH = 8  # With fewer, reading the weights is the limit; more leave the CPU's cache.
_ALONE_FROM_PX = 384
_MOST_AT_ONCE = 8  # Each batch needs memory of its own.
_ON_THE_CPU = ["CPUExecutionProvider"]


def batch_size(blueprint: Blueprint) -> int:
    """The last digits depend on a tile's batch, which the fine map of a large tile would show."""
    return _BATCH if blueprint.input_px < _ALONE_FROM_PX else 1


class OnnxSession:
    """The cores share each layer of a block. Tiles are dealt out in whole batches, as their layers
    are so short that cores which shared them would spend the time waking up."""

    def __init__(self, folder: Path, blueprint: Blueprint) -> None:
        import onnxruntime

        self._at_once = min(cpu_count(), _MOST_AT_ONCE) if blueprint.takes_tiles else 1
        self._batch = batch_size(blueprint)
        onnxruntime.disable_telemetry_events()  # Windows tracing ignores ORT_DISABLE_TELEMETRY.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cpu_count() - self._at_once + 1  # Each caller counts too.
        # Idle threads that spin would take the cores from the window and from the slide reader.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(folder / GRAPH, options, _ON_THE_CPU)
        # A second block takes up the time in which the cores wait for each other's part of a layer.
        self._pool = ThreadPoolExecutor(max(2, self._at_once))

    def __call__(self, batch: Bytes) -> NDArray[Any]:
        # Half batches are still worth it, if they give idle cores work.
        count = max(math.ceil(len(batch) / self._batch), min(self._at_once, len(batch) // 4))
        return np.concatenate(list(self._pool.map(self._run, np.array_split(batch, count))))

    def _run(self, pixels: Bytes) -> Any:
        return self._session.run(None, {"pixels": pixels})[0]
