"""Keeping napari's layers and camera in step with the state."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari.layers import Image, Layer
from psygnal import Signal
from qtpy.QtCore import QTimer

from napari_lacpattern.app.commands import cases, evidence, looking
from napari_lacpattern.app.state import State
from napari_lacpattern.geometry import Box, Rect
from napari_lacpattern.slide.slide import Slide
from napari_lacpattern.ui import view
from napari_lacpattern.ui.cross_hair import CrossHair
from napari_lacpattern.ui.link import Link
from napari_lacpattern.ui.memory import release_freed_memory
from napari_lacpattern.ui.overlay import Overlay
from napari_lacpattern.ui.refilling import empty, refill
from napari_lacpattern.ui.slide_layer import SLIDE_PATH, slide_layer

if TYPE_CHECKING:
    from napari import Viewer

_GLANCE_MS = 150


class Layers:
    overlay_made = Signal(Overlay)
    moved = Signal()
    activated = Signal()
    """Another layer has become the active one."""

    def __init__(self, viewer: Viewer, link: Link) -> None:
        self.viewer, self.link = viewer, link
        self.overlay: Overlay | None = None
        self._slide: Slide | None = None
        self._image: Image | None = None
        self._spare: list[Layer] = []
        """The map's layers, while there is no map."""
        self._opened: list[Layer] = []
        """What napari's own Open has added, until the state has that slide."""
        self._glance = QTimer(link)
        self._glance.setSingleShot(True)
        self._glance.timeout.connect(lambda: self._report(looking.see))
        camera = viewer.scene.camera
        self._cross_hair = CrossHair(viewer)
        self._connections: list[tuple[Any, Any]] = [
            (camera.events.zoom, self._cross_hair.redraw),
            (viewer.layers.events.inserted, self._on_layers_changed),
            (viewer.layers.events.removed, self._on_layers_changed),
            (viewer.layers.selection.events.active, self._on_active),
            (camera.events.center, self._look),
            (camera.events.zoom, self._look),
            (viewer.canvas.events.size, self._look),
        ]
        for event, slot in self._connections:
            event.connect(slot)
        link.cells_changed.connect(self._redraw)
        link.watch(self._show_slide, "member", "slide", "review")
        link.watch(self._show_style, "review", "shows_map", "opacity", "outlines", "uncertainty")
        link.watch(self._show_classes, "review", "isolated")
        link.watch(self._show_selection, "review", "selection", "similar", "is_teaching")
        link.watch(self._show_selection, "differing")
        link.watch(self._show_pins, "review", "summaries")
        link.watch(self._stand, "standpoint")
        link.watch(self._visit, "visit")
        link.watch(self._show_style, "asking")  # The map may have been turned on in napari.
        link.watch(self._cross_hair.show, "asking")
        self._on_layers_changed()

    def show_map(self, shown: bool) -> None:
        """The user can also hide or delete its layer in napari, so the state may not change."""
        if self.overlay and self.overlay.visible != shown:
            self.overlay.set_visible(shown)
        self.link.send(evidence.display, shows_map=shown)

    @property
    def is_ours_active(self) -> bool:
        ours = [None, self._image, *(self.overlay.layers if self.overlay else self._spare)]
        return self._image is not None and self.viewer.layers.selection.active in ours

    def fit(self) -> None:
        """napari would fit the map's layers too, which are padded."""
        if self._slide and self._slide.mpp:
            size = (side * self._slide.mpp for side in (self._slide.width, self._slide.height))
            view.go_to(self.viewer, Rect(0, 0, *size), margin=1.04)
        else:
            self.viewer.reset_view()

    def close(self) -> None:
        self._glance.stop()
        for event, slot in self._connections:
            event.disconnect(slot)
        self._connections = []

    def _show_slide(self, state: State) -> None:
        """The layers pass from slide to slide, as napari takes a second to replace them."""
        layers, slide = self.viewer.layers, state.slide
        gone: list[Layer | None] = []
        if self.overlay and self.overlay.review is not state.review:
            self._spare, gone = self.overlay.retire()
            self.overlay = None
            QTimer.singleShot(0, release_freed_memory)
        # With no pixel size, a picture's units would be at odds with those of the map.
        if state.member is None or (slide and not slide.mpp):
            gone, self._spare = [*gone, *self._spare], []
        if state.member is None:
            gone.append(self._image)
            self._image = None
        elif slide and slide is not self._slide:
            gone += self._take_over_opened(slide)
        # napari collects garbage after each layer that goes, or once for a batch, even of none.
        if present := [layer for layer in gone if layer in layers]:
            with layers.batched_update():
                for layer in present:
                    layers.remove(layer)
        if slide is not self._slide:
            self._show_picture(state)
        if state.review and self.overlay is None:
            self.overlay, self._spare = Overlay(self.viewer, state.review, self._spare), []
            self.overlay.set_visible(True)
            # Not sooner: napari takes a third of a second to draw its first letters.
            self.viewer.canvas.overlays.scale_bar.update({"visible": True, "box": True})
            self.overlay_made.emit(self.overlay)
            self._look()

    def _take_over_opened(self, slide: Slide) -> list[Layer | None]:
        """Use the layer that napari's own Open made for it. Returns those that are left over."""
        opened = [layer for layer in self._opened if layer in self.viewer.layers]
        if not opened:
            return []
        before, self._opened = self._image, []
        self._image = next((x for x in opened if x.metadata[SLIDE_PATH] == str(slide.path)), None)
        return [layer for layer in (before, *opened) if layer is not self._image]

    def _show_picture(self, state: State) -> None:
        layers, self._slide = self.viewer.layers, state.slide
        if state.slide is None:
            if self._image is not None:
                empty(self._image)
            return
        data, options, kind = slide_layer(state.slide)
        if self._image is None:
            self._image = Layer.create(data, options, kind)
            layers.insert(0, self._image)
        else:
            refill(self._image, data, options | {"visible": True})
            if layers.index(self._image):  # napari's own Open puts it on top of the map.
                layers.move(layers.index(self._image))
        self.fit()
        self._stand(state)

    def _show_style(self, state: State) -> None:
        if overlay := self.overlay:
            overlay.set_style(state.opacity, state.outlines)
            overlay.show_uncertainty(state.uncertainty.closeness if state.uncertainty else None)
            if overlay.visible != state.shows_map:
                overlay.set_visible(state.shows_map)

    def _show_classes(self, state: State) -> None:
        if self.overlay:
            self.overlay.isolate(state.isolated)

    def _show_selection(self, state: State) -> None:
        if self.overlay:
            self.overlay.select(state.selection)
            self.overlay.suggest(state.similar or state.differing, state.is_teaching)

    def _show_pins(self, state: State) -> None:
        if self.overlay and state.summary:
            mpp = self.overlay.review.slide.require_mpp()
            self.overlay.show_pins([pin.points(mpp) for pin in state.summary.pins])

    def _stand(self, state: State) -> None:
        if state.standpoint:
            view.centre_on(self.viewer, state.standpoint.centre)
            self.viewer.scene.camera.zoom = 1 / state.standpoint.um_per_px

    def _visit(self, state: State) -> None:
        if state.visit:
            view.go_to(self.viewer, state.visit.rect)

    def _redraw(self, changed: list[Box]) -> None:
        """Most of an analysis is out of view, and need not be drawn."""
        if self.overlay and any(map(self.overlay.holds, changed)):
            self.overlay.refresh()

    def _look(self) -> None:
        if self.overlay:
            self.overlay.fade()
            self._report(looking.look_at)
            if not self._glance.isActive():
                self._glance.start(_GLANCE_MS)
        self.moved.emit()

    def _report(self, command: Callable[..., None]) -> None:
        if self.overlay:
            where = view.visible_rect(self.viewer), view.um_per_screen_px(self.viewer)
            self.link.send(command, self.overlay.review, *where)

    def _on_active(self) -> None:
        self.activated.emit()

    def _on_layers_changed(self) -> None:
        QTimer.singleShot(0, self._follow_layers)  # napari is in the middle of changing the list.

    def _follow_layers(self) -> None:
        """Take over slides that napari's own Open has added, or let go of one that is deleted."""
        if not self._connections:
            return
        layers, known = self.viewer.layers, [self._image, *self._opened]
        if new := [x for x in layers if SLIDE_PATH in x.metadata and x not in known]:
            self._opened += new
            self.link.send(cases.open_slides, [Path(x.metadata[SLIDE_PATH]) for x in new])
            if self.link.state.unsaved:  # It will be refused.
                for layer in new:
                    layers.remove(layer)
        elif self._image is not None and self._image not in layers:
            self._image = None
            self.link.send(cases.close_slide)
