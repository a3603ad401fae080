"""Whether a tile network may run in int8 on a slide, which is settled by trying it there.

A sample of the slide's tiles is run both ways, to measure int8's error. From then on, a tile whose
two best classes are within two such errors of each other is run again in full precision.
"""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

import numpy as np

from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Floats
from napari_lacpattern.inference.cache import SlideCache
from napari_lacpattern.inference.tally import FIRST_PASS, Tally
from napari_lacpattern.models.tile import TileNetwork, lead

if TYPE_CHECKING:
    from napari_lacpattern.slide.slide import Slide

_SAMPLE = 24
_FEWEST_TILES = 10 * _SAMPLE  # With fewer, the trial would cost more than it can save.
_ERRORS = 2
_MOST_RUN_AGAIN = 0.35


class Shortcut:
    def __init__(self, slide: Slide, network: TileNetwork, tally: Tally, cache: SlideCache) -> None:
        self._slide, self._network, self._tally = slide, network, tally
        self._store = cache.store("shortcut", network.lattice.key)
        self._lock = threading.Lock()
        self._safe_lead: float | None = None

    @property
    def safe_lead(self) -> float:
        """The lead from which an int8 answer stands. Infinite where int8 is not to be used."""
        is_small = np.count_nonzero(self._tally.wanted) < _FEWEST_TILES
        if is_small or not self._network.runner.has_int8():
            return np.inf
        with self._lock:
            if self._safe_lead is None:
                if (stored := self._store.get()) is None:
                    self._store.put(stored := np.array([self._try()]))
                self._safe_lead = float(stored[0])
            return self._safe_lead

    def _try(self) -> float:
        network = self._network
        sites = 3 * np.argwhere(self._tally.wanted[FIRST_PASS]) + 1
        sample = np.random.default_rng(0).permutation(sites)[:_SAMPLE].tolist()
        try:
            boxes = map(network.tile_box, sample)
            tiles = np.stack([self._slide.read(box, network.mpp, mirror=True) for box in boxes])
        except UserError:
            return np.inf
        rough, exact = network.runner.in_int8(tiles), network.runner(tiles)
        safe_lead = _ERRORS * _error_of_lead(rough, exact)
        return safe_lead if np.mean(lead(rough) > safe_lead) >= 1 - _MOST_RUN_AGAIN else np.inf


def _error_of_lead(rough: Floats, exact: Floats) -> float:
    best_two = np.argsort(rough, axis=1)[:, -2:]
    leads = [np.diff(np.log(np.take_along_axis(p, best_two, 1) + 1e-30)) for p in (rough, exact)]
    return float(np.sqrt(np.mean(np.subtract(*leads) ** 2)))
