"""The architecture of each pattern, as a plan of air, stroma, epithelium and blood.

A plan has 2 µm pixels, and lengths here are in those pixels. Every structure closes before the
edge of its territory, so no gland is cut in half by a border.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum

import cv2
import numpy as np
from numpy.random import Generator

from napari_lacpattern.classes import Label
from napari_lacpattern.synthetic.fields import Bytes, Mask, blur, depth, noise
from napari_lacpattern.synthetic.shapes import blobs, compartments

PLAN_UM = 2


class Material(IntEnum):
    AIR = 0
    STROMA = 1
    EPITHELIUM = 2
    BLOOD = 3


Layers = list[tuple[Material, Mask]]
"""What to paint over a territory of plain stroma, bottom layer first."""


def draw_plan(rng: Generator, truth: Bytes) -> Bytes:
    """The `Material` of each pixel."""
    labels = np.ascontiguousarray(truth[::PLAN_UM, ::PLAN_UM])
    plan = (labels > 0) * np.uint8(Material.STROMA)
    pleura = depth(labels > 0) < 12 + 2 * noise(rng, labels.shape, 80)
    for label, build in _BUILDERS.items():
        territory = (labels == label.value) & ~pleura
        x, y, width, height = cv2.boundingRect(territory.view(np.uint8))
        box = np.s_[y - 1 : y + height + 1, x - 1 : x + width + 1]
        for material, mask in build(rng, territory[box]):
            plan[box][mask & territory[box]] = material
    return plan


def _lepidic(rng: Generator, region: Mask) -> Layers:
    from_wall = compartments(rng, region, 72)
    hobnails = noise(rng, region.shape, 3.5)
    return [(Material.EPITHELIUM, from_wall > 1.2), (Material.AIR, from_wall > 7 + 0.8 * hobnails)]


def _acinar(rng: Generator, region: Mask) -> Layers:
    glands = blobs(rng, region, (15, 34), gap=1, attempts=40, stretch=0.35, lobes=0.03)
    lumina = depth(glands) > 11 + 0.7 * noise(rng, region.shape, 6)
    return [(Material.EPITHELIUM, glands), (Material.AIR, lumina)]


def _papillary(rng: Generator, region: Mask) -> Layers:
    # Noise of a single wavelength is a maze of branching bands of even width.
    grain = noise(rng, region.shape, 14)
    maze = blur(grain, 13) - blur(grain, 17)
    bands = (maze > -0.7 * maze.std()) & (compartments(rng, region, 120) > 2)
    fronds = depth(depth(bands) < 9) < 9
    from_surface = depth(fronds)
    ripple = noise(rng, region.shape, 4)
    return [
        (Material.AIR, depth(region) > 2),
        (Material.EPITHELIUM, fronds & (from_surface > 1 + 0.7 * ripple)),
        (Material.STROMA, from_surface > 9),
        (Material.BLOOD, (from_surface > 13) & (ripple > 1)),
    ]


def _micropapillary(rng: Generator, region: Mask) -> Layers:
    from_wall = compartments(rng, region, 150)
    lining = noise(rng, region.shape, 7)
    tufts = blobs(rng, from_wall > 10, (5, 10), gap=3, attempts=10, stretch=0.3, lobes=0.08)
    return [
        (Material.EPITHELIUM, from_wall > 4),
        (Material.AIR, from_wall > np.maximum(4, 7 + 2 * lining)),
        (Material.EPITHELIUM, tufts),
    ]


def _solid(rng: Generator, region: Mask) -> Layers:
    septa = 3 + 2.5 * noise(rng, region.shape, 70)
    return [(Material.EPITHELIUM, compartments(rng, region, 160) > septa)]


def _cribriform(rng: Generator, region: Mask) -> Layers:
    from_wall = compartments(rng, region, 160)
    lumina = blobs(rng, from_wall > 11, (6, 12), gap=7, attempts=25, stretch=0.15, lobes=0.01)
    return [(Material.EPITHELIUM, from_wall > 6), (Material.AIR, lumina)]


def _lung(rng: Generator, region: Mask) -> Layers:
    fibrosis = noise(rng, region.shape, 500) + 0.08 * noise(rng, region.shape, 40)
    aerated = region & (fibrosis < np.quantile(fibrosis[region][::50], 0.93))
    vessels = blobs(rng, aerated, (18, 42), gap=200, attempts=1, stretch=0.3)
    from_wall = compartments(rng, aerated & ~vessels, 72)
    ripple = noise(rng, region.shape, 4)
    from_outside = depth(vessels)
    return [
        (Material.BLOOD, aerated & ~vessels & (from_wall > 0) & (ripple > 1.2)),
        (Material.AIR, (from_wall > np.maximum(0, 1.5 + 0.5 * ripple)) | (from_outside > 10)),
        (Material.BLOOD, (from_outside > 12) & (noise(rng, region.shape, 1.5) > -0.7)),
    ]


_BUILDERS: dict[Label, Callable[[Generator, Mask], Layers]] = {
    Label.LEPIDIC: _lepidic,
    Label.ACINAR: _acinar,
    Label.PAPILLARY: _papillary,
    Label.MICROPAPILLARY: _micropapillary,
    Label.SOLID: _solid,
    Label.CRIBRIFORM: _cribriform,
    Label.NON_TUMOUR: _lung,
}
