"""The features of a slide that is turned, cut and restained."""

from __future__ import annotations

import numpy as np

from napari_lacpattern.geometry import Mask
from napari_lacpattern.inference.analysis import FeatureSource
from napari_lacpattern.inference.cache import Block, SlideCache
from napari_lacpattern.models.kinds.encoder import Encoder, Features, unpack
from napari_lacpattern.slide.slide import Slide
from napari_lacpattern.training.edges import GLASS, strips_of_glass
from napari_lacpattern.training.staining import restained


class Variant(FeatureSource):
    def __init__(self, slide: Slide, encoder: Encoder, quarter_turns: int, seed: int) -> None:
        super().__init__(slide, encoder, SlideCache())
        self._turns, self._seed = quarter_turns, seed
        side, cell = encoder.settings.input_px, encoder.settings.cell_px
        self._glass = strips_of_glass(side, cell, np.random.default_rng([seed, quarter_turns]))
        margin = encoder.settings.margin_cells * cell
        centres = slice(margin + cell // 2, -margin, cell)
        self.whole: Mask = ~self._glass[centres, centres]
        """The cells of a block that are not cut away."""

    def __getitem__(self, block: Block) -> Features:
        pixels = np.where(self._glass[..., None], np.uint8(GLASS), self.pixels(block))
        random = np.random.default_rng([self._seed, self._turns, *block])
        features = self.encoder.encode(restained(np.rot90(pixels, self._turns), random))
        cells = np.rot90(unpack(features)[0], -self._turns)
        return np.vstack([features[:1], cells.reshape(-1, features.shape[1])])
