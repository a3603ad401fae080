"""Small cases with a map that is known, and a model that needs no network."""

from types import SimpleNamespace

import numpy as np
import samples

from napari_lacpattern.classes import Label
from napari_lacpattern.models.model import Model
from napari_lacpattern.models.network import ONE_VOTE, Lattice, Network


class Darkness(Network):
    """Dark tissue is its last class, and the rest is its first."""

    mpp, block_px, margin_px = 4.0, 128, 0
    runner = SimpleNamespace(device="cpu", warm_up=lambda: None)

    def __init__(self, key="d" * 32, classes=(Label.ACINAR, Label.SOLID)):
        self.lattice = Lattice(key=key, classes=classes, cell_um=8, block=64, votes=1)

    def predict(self, pixels, sites):
        dark = pixels[::2, ::2, 2] < 150
        votes = np.zeros((*dark.shape, len(self.lattice.classes)), np.uint16)
        votes[~dark, 0] = votes[dark, -1] = ONE_VOTE
        return votes


def model(**options):
    return Model("/models/darkness", "Darkness", (Darkness(**options),))


def slide(path, solid=10, seed=0, mpp=4):
    """800 × 800 µm of tissue, whose top `solid` percent is dark."""
    pixels = np.full((200, 300, 3), samples.GLASS, np.uint8)
    pixels[:, :200] = samples.stained((200, 200), seed)
    pixels[: 2 * solid, :200, 2] = 120
    pixels[: 2 * solid, :200, 1] //= 2
    path.parent.mkdir(parents=True, exist_ok=True)
    return samples.write_slide(path, pixels, mpp)


def rows(count, folder):
    """A sheet's lines. Even cases are 10% solid, and odd ones 40%."""
    yield "case,slide,specimen"
    for number in range(count):
        slide(folder / f"slides/{number}.svs", 40 if number % 2 else 10, number)
        yield f"{number:03},slides/{number}.svs,resection"
