"""Cut edges for training, where tissue of any class ends on glass.

Labelled fields lie inside a section, where mostly epithelium borders on white. A model that has
seen only those calls the rim of every section tumour.
"""

from __future__ import annotations

import numpy as np

from napari_lacpattern.geometry import Mask
from napari_lacpattern.models.kinds.encoder import CONTEXT

GLASS = 243
_WIDTH_CELLS = 2 * CONTEXT + 1
_PERIOD_CELLS = 20


def strips_of_glass(side_px: int, cell_px: int, random: np.random.Generator) -> Mask:
    """Straight strips across a square, at any angle."""
    angle, phase = random.uniform(0, (np.pi, _PERIOD_CELLS)).tolist()
    cells = np.arange(side_px, dtype=np.float32) / cell_px
    across = np.add.outer(cells * np.sin(angle) + phase, cells * np.cos(angle))
    return np.asarray(across % _PERIOD_CELLS < _WIDTH_CELLS)
