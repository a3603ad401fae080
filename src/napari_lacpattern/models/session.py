"""Running an ONNX export on the CPU's cores."""

from __future__ import annotations

import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_lacpattern.geometry import Bytes
from napari_lacpattern.models.devices import cpu_count

LARGEST_TILE_PX = 512
"""Larger inputs are whole blocks, which come one at a time."""

_BATCH = 8  # With fewer, reading the weights is the limit; more leave the CPU's cache.
_MOST_AT_ONCE = 8  # Each batch needs memory of its own.


class Session:
    """The cores share each layer of a block. Tiles are dealt out in whole batches, as their layers
    are so short that cores which shared them would spend the time waking up."""

    def __init__(self, graph: Path, input_px: int) -> None:
        import onnxruntime

        self._at_once = min(cpu_count(), _MOST_AT_ONCE) if input_px <= LARGEST_TILE_PX else 1
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cpu_count() - self._at_once + 1  # Each caller counts too.
        # Idle threads that spin would take the cores from the window and from the slide reader.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._pool = ThreadPoolExecutor(self._at_once)

    def __call__(self, batch: Bytes) -> NDArray[Any]:
        count = max(math.ceil(len(batch) / _BATCH), min(self._at_once, 2 * len(batch) // _BATCH))
        return np.concatenate(list(self._pool.map(self._run, np.array_split(batch, count))))

    def _run(self, pixels: Bytes) -> Any:
        return self._session.run(None, {"pixels": pixels})[0]
