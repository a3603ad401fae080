"""Tile networks: one answer for each tile, voted over nine shifted tiles."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from napari_lacpattern.classes import Label
from napari_lacpattern.geometry import Box, Bytes, Mask
from napari_lacpattern.models.network import Lattice, Network, VoteCount, Votes, soft_vote
from napari_lacpattern.models.running.blueprint import Blueprint, digest_of
from napari_lacpattern.models.running.runners import runner_for

_TILES_A_SIDE = 4
_REDUCED_PRECISION = False  # Part of the key under which workspaces keep maps and lessons.


class TileNetwork(Network):
    """`outputs` gives the class of each output; outputs of one class are summed."""

    def __init__(
        self,
        blueprint: Blueprint,
        outputs: Sequence[Label],
        tile_um: float,
        votes: VoteCount,
        device: str,
    ) -> None:
        self.runner = runner_for(blueprint, device)
        self._tile_px = blueprint.input_px
        self._outputs = tuple(outputs)
        self.mpp = tile_um / self._tile_px
        self.block_px = _TILES_A_SIDE * self._tile_px
        self.margin_px = -(-self._tile_px // 3) if votes == 9 else 0
        self.lattice = Lattice(
            key=digest_of(blueprint.digest, self._outputs, tile_um, votes, _REDUCED_PRECISION),
            classes=tuple(sorted(set(outputs))),
            cell_um=tile_um / 3,
            block=3 * _TILES_A_SIDE,
            votes=votes,
            tiled=True,
        )

    def _tile_box(self, site: Sequence[int]) -> Box:
        """The pixels of the tile around the site in this row and column."""
        top, left = (round((index - 1) * self._tile_px / 3) for index in site)
        return Box.of((self._tile_px,) * 2, top, left)

    def predict(self, pixels: Bytes, sites: Mask) -> Votes:
        rows, columns = np.nonzero(sites)
        given = self.pixel_box((0, 0))
        tiles = [pixels[self._tile_box(site).within(given)] for site in np.argwhere(sites).tolist()]
        outputs = self.runner(np.stack(tiles))
        if outputs.shape[1:] != (len(self._outputs),):
            raise ValueError(f"it has {outputs.shape[-1]} outputs for {len(self._outputs)} classes")
        classes = self.lattice.classes
        probabilities = self.runner.zeros((*sites.shape, len(classes)))
        for output, label in enumerate(self._outputs):
            probabilities[rows, columns, classes.index(label)] += outputs[:, output]
        return soft_vote(probabilities, self.lattice.halo, self.runner)
