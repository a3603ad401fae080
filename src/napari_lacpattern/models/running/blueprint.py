"""How to build a torch module, said without importing torch."""

from __future__ import annotations

import functools
import hashlib
import json
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from napari_lacpattern.errors import UserError, one_line

if TYPE_CHECKING:
    from torch import nn


class Blueprint(BaseModel, frozen=True):
    builder: str
    """`module:function` in `nets`, called with the weights' path and the options."""
    weights: Path
    options: dict[str, Any]
    input_px: int
    takes_tiles: bool = False
    """Tiles come in batches; blocks come one at a time."""

    @property
    def digest(self) -> str:
        try:
            status = self.weights.stat()
            weights = _file_digest(self.weights, status.st_size, status.st_mtime_ns)
        except OSError as error:
            raise UserError(f"{self.weights}: {one_line(error)}") from error
        return digest_of(weights, self.builder, self.options, self.input_px)

    def build(self) -> nn.Module:
        builder = resolve_name(f"napari_lacpattern.models.nets.{self.builder}")
        try:
            module: nn.Module = builder(self.weights, **self.options)
        except Exception as error:  # torch has no one error for a file that is not a network.
            raise UserError(f"{self.weights}: cannot be loaded: {one_line(error)}") from error
        return module.eval()


def digest_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


@functools.lru_cache(32)
def _file_digest(path: Path, size: int, modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
