"""The mark on a spot check's point. It has a gap, so that it hides nothing that is asked about."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from napari.layers import Vectors

from napari_lacpattern.app.state import State
from napari_lacpattern.geometry import Point
from napari_lacpattern.ui import view

if TYPE_CHECKING:
    from napari import Viewer

_UM_PER_PX = 1.0
"""About what a 10× objective shows."""
_GAP_PX, _ARM_PX, _WIDTH_PX = 7, 36, 3
_DIRECTIONS = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])


class CrossHair:
    def __init__(self, viewer: Viewer) -> None:
        self._viewer = viewer
        self._point: Point | None = None
        self.layer: Vectors | None = None

    def show(self, state: State) -> None:
        """Go to the point that is asked, once its slide is on screen."""
        asking, layers, camera = state.asking, self._viewer.layers, self._viewer.scene.camera
        self._point = None
        if asking and asking.is_shown:
            camera.center = (0, *view.to_position(asking.spot.position))
            camera.zoom = 1 / _UM_PER_PX
            self._point = asking.spot.position
            if self.layer is None or self.layer not in layers:
                self._add()
            self.redraw()
        elif self.layer is not None and self.layer in layers:
            self.layer.visible = False
            if asking is None:
                layers.remove(self.layer)

    def redraw(self) -> None:
        """It keeps its size on screen."""
        if self._point and self.layer is not None:
            um = view.um_per_screen_px(self._viewer)
            starts = view.to_position(self._point) + _DIRECTIONS * _GAP_PX * um
            self.layer.data = np.stack([starts, _DIRECTIONS * _ARM_PX * um], axis=1)
            # napari draws the layer anew for each of these, changed or not.
            if self.layer.edge_width != _WIDTH_PX * um:
                self.layer.edge_width = _WIDTH_PX * um
            if not self.layer.visible:
                self.layer.visible = True

    def _add(self) -> None:
        active = self._viewer.layers.selection.active
        self.layer = Vectors(
            np.zeros((len(_DIRECTIONS), 2, 2)),
            name="Spot check",
            edge_color="#00c800",
            vector_style="line",
            units=("um",) * 2,
            opacity=1,
        )
        self._viewer.add_layer(self.layer)
        self._viewer.layers.selection.active = active
