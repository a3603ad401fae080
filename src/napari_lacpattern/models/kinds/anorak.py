"""The kind `anorak`: a map of each window, voted over nine windows that lie a third apart."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from napari_lacpattern.geometry import Box, Bytes, Floats, Mask
from napari_lacpattern.models.card import Card
from napari_lacpattern.models.kinds.anorak_layers import CELL_PX, WINDOW_PX
from napari_lacpattern.models.network import ONE_VOTE, Lattice, Network, VoteCount, Votes, counted
from napari_lacpattern.models.running.blueprint import Blueprint, digest_of
from napari_lacpattern.models.running.runners import runner_for

WEIGHTS = "anorak.safetensors"
WINDOW_MPP = 0.88

_STEP_PX = WINDOW_PX // 3
# With its margin, such a block is 901 µm a side, and its authors normalise tiles of 880 µm.
_SITES_A_SIDE = 6
_FADE_CELLS = 4  # A vote fades at its window's rim, which would otherwise show as a seam.
_TARGET = np.array([(71.18, 12.05, -9.46), (11.86, 5.57, 6.75)])  # Mean and deviation, in Lab.
_FLAT = 5  # Colours whose deviations add up to no more than this are left alone.


class AnorakNetwork(Network):
    """As its authors do, it reads pixels at twice the network's resolution, and halves them."""

    tiles_a_core = 2

    def __init__(self, weights: Path, card: Card, votes: VoteCount, device: str) -> None:
        blueprint = Blueprint(
            builder="anorak:cell_probabilities",
            weights=weights,
            options={"classes": len(card.classes)},
            input_px=WINDOW_PX,
            takes_tiles=True,
        )
        self.runner = runner_for(blueprint, device)
        self.mpp = card.mpp / 2
        self.block_px, self.margin_px = 2 * _STEP_PX * _SITES_A_SIDE, 2 * _STEP_PX
        self._outputs = sorted(range(len(card.classes)), key=card.classes.__getitem__)
        self.lattice = Lattice(
            key=digest_of(blueprint.digest, card.classes, card.mpp, votes, _FADE_CELLS),
            classes=tuple(sorted(card.classes)),
            cell_um=_STEP_PX * card.mpp,
            block=_SITES_A_SIDE,
            votes=votes,
            tiled=True,
            detail=_STEP_PX // CELL_PX,
        )

    @property
    def needed_mpp(self) -> float:
        return 2 * self.mpp

    def predict(self, pixels: Bytes, sites: Mask) -> Votes:
        image, detail = prepared(pixels), self.lattice.detail
        places = np.argwhere(sites).tolist()
        windows = [Box.of((WINDOW_PX,) * 2, row * _STEP_PX, col * _STEP_PX) for row, col in places]
        ballots = self.runner(np.stack([image[box.slices] for box in windows])) * ONE_VOTE
        for depth in range(_FADE_CELLS):
            for rim in (depth, -1 - depth):
                ballots[:, :, rim] *= (depth + 0.5) / _FADE_CELLS
                ballots[:, :, :, rim] *= (depth + 0.5) / _FADE_CELLS
        side = (_SITES_A_SIDE + 2) * detail
        total = self.runner.zeros((len(self._outputs), side, side))
        for (row, column), ballot in zip(places, ballots.round(), strict=True):
            total[:, *Box.of((3 * detail,) * 2, row * detail, column * detail).slices] += ballot
        return counted(self.runner.fetch(total)[self._outputs].transpose(1, 2, 0))


def prepared(tile: Bytes) -> Bytes:
    """A tile at half its size, with the colours that the network knows."""
    half = cv2.resize(tile, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    # Halving would narrow the deviations, and taking every third pixel does not.
    return normalised(np.asarray(half, np.uint8), like=tile[::3, ::3])


def normalised(pixels: Bytes, like: Bytes) -> Bytes:
    """Reinhard's normalisation, by the statistics of `like`. Its glass counts too."""
    mean, deviation = (np.ravel(values) for values in cv2.meanStdDev(_lab(like)))
    if deviation.sum() <= _FLAT:
        return pixels
    gain = _TARGET[1] / np.maximum(deviation, 1e-3)
    lab = cv2.transform(_lab(pixels), np.c_[np.diag(gain), _TARGET[0] - gain * mean])
    return np.asarray(cv2.convertScaleAbs(cv2.cvtColor(lab, cv2.COLOR_Lab2RGB), alpha=255))


def _lab(pixels: Bytes) -> Floats:
    return np.asarray(cv2.cvtColor(pixels * np.float32(1 / 255), cv2.COLOR_RGB2Lab))


def load(folder: Path, card: Card, votes: VoteCount, device: str) -> AnorakNetwork:
    return AnorakNetwork(folder / WEIGHTS, card, votes, device)
