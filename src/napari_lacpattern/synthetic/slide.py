"""Draws a slide from a seed: layout, then architecture, then cells, then stain."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from napari_lacpattern.classes import CLASSES, Label
from napari_lacpattern.synthetic.architecture import draw_plan
from napari_lacpattern.synthetic.cells import draw_dyes
from napari_lacpattern.synthetic.fields import Bytes
from napari_lacpattern.synthetic.layout import draw_truth
from napari_lacpattern.synthetic.staining import stain
from napari_lacpattern.synthetic.svs import write_svs

MIN_SIDE_UM = 1024
CAPTION_GREY = (150, 150, 150)


@dataclass(frozen=True, eq=False)
class DrawnSlide:
    """RGB `pixels` (H, W, 3), and the `Label` id of each in `truth` (H, W), which is 0 on glass.

    Truth is territory: lumina and air spaces belong to the region around them.
    """

    pixels: Bytes
    truth: Bytes
    mpp: float = 1.0

    @property
    def areas_mm2(self) -> dict[Label, float]:
        """The area of each class that is present."""
        counts = {label: int(np.count_nonzero(self.truth == label.value)) for label in CLASSES}
        return {label: count * self.mpp**2 / 1e6 for label, count in counts.items() if count}

    def save(self, path: Path) -> None:
        """Write a pyramidal .svs file whose description marks it as drawn."""
        write_svs(path, self.pixels, self.mpp)


def draw_slide(
    seed: int, *, size_um: tuple[int, int] = (6144, 4096), stain_shift: float = 0.0
) -> DrawnSlide:
    """Draw lung with a tumour of all six patterns, `size_um` wide and high.

    `stain_shift`, moves only the colours: to another laboratory's at 1, and to faded at -1.
    """
    if min(size_um) < MIN_SIDE_UM:
        raise ValueError(f"size_um must be at least {MIN_SIDE_UM} a side, not {size_um}")
    if not -1 <= stain_shift <= 1:
        raise ValueError(f"stain_shift must be from -1 to 1, not {stain_shift}")
    rng = np.random.default_rng(seed)
    truth = draw_truth(rng, size_um[::-1])
    dyes = draw_dyes(rng, draw_plan(rng, truth), truth.shape)
    pixels = stain(rng, dyes, stain_shift)
    _add_caption(pixels)
    return DrawnSlide(pixels, truth)


def _add_caption(pixels: Bytes) -> None:
    side = min(pixels.shape[:2])
    corner = (side // 50, pixels.shape[0] - side // 70)
    font = cv2.FONT_HERSHEY_SIMPLEX
    cv2.putText(pixels, "SYNTHETIC", corner, font, side / 1400, CAPTION_GREY, 1 + side // 1000)
