"""The bar above the slide: magnification, what has been seen, and how the map is shown."""

from __future__ import annotations

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QSizePolicy, QSlider

from napari_lacpattern.app.commands import evidence
from napari_lacpattern.app.state import State
from napari_lacpattern.report import wording
from napari_lacpattern.review import drawing
from napari_lacpattern.review.seen import LEAST_POWER
from napari_lacpattern.ui import view
from napari_lacpattern.ui.widgets.parts import Panel, checkable, row
from napari_lacpattern.ui.workbench import Workbench


class MicroscopeBar(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.power = QLabel()
        self.power.setFixedWidth(48)
        self.power.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.power.setStyleSheet("font-weight: bold")
        self.power.setToolTip("At 40×, a pixel of the screen is 0.25 µm")
        self.powers = {power: checkable(self.action(f"{power}×")) for power in view.POWERS}
        self.seen = QLabel()
        self.seen.setToolTip(
            f"Of this slide's tumour, what has been in view at {LEAST_POWER}× or more"
        )
        names = "overview", "hide", "outlines", "uncertainty"
        self.display = [checkable(self.action(name)) for name in names]
        self.opacity = QSlider(Qt.Orientation.Horizontal)
        self.opacity.setRange(5, round(100 * drawing.MOST_OPACITY))
        self.opacity.setFixedWidth(80)
        self.opacity.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.opacity.setToolTip("How strong the colours are. They fade as you zoom in.")
        self.opacity.actionTriggered.connect(self._set_opacity)
        groups = [
            row(self.power, self.action("fit"), *self.powers.values()),
            row(self.display[0], self.action("unseen"), self.seen),
            row(*self.display[1:], self.opacity),
            row(self.action("picture")),
        ]
        self.setLayout(layout := row(*groups))
        layout.setSpacing(18)
        layout.addStretch()
        layout.setContentsMargins(4, 1, 4, 1)
        # A toolbar hides what does not fit, and would hide all of this at once.
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setMinimumWidth(1)
        self.setStyleSheet("QPushButton { padding: 3px 6px; }")
        fields = "shows_overview", "shows_map", "outlines", "shows_uncertainty", "opacity"
        self.watch(self._show_display, *fields)
        self.watch(self._show_seen, "summaries", "review", "asking")
        bench.layers.moved.connect(self._show_power)

    def _show_power(self) -> None:
        slide = self.state.slide
        now = drawing.magnification(view.um_per_screen_px(self.bench.viewer))
        self.power.setText(f"{float(f'{now:.2g}'):g}×" if slide and slide.mpp else "")
        for power, button in self.powers.items():
            button.setChecked(abs(now / power - 1) < 0.01)

    def _show_seen(self, state: State) -> None:
        self.setEnabled(state.review is not None)
        # How the share moves would tell a spot check's reader what is mapped in view.
        summary = state.summary if state.review and not state.asking else None
        self.seen.setText(f"{wording.coverage(summary.measures.seen or 0)} seen" if summary else "")
        self._show_power()

    def _show_display(self, state: State) -> None:
        checked = state.shows_overview, not state.shows_map, state.outlines, state.shows_uncertainty
        for button, is_checked in zip(self.display, checked, strict=True):
            button.setChecked(is_checked)
        if not self.opacity.isSliderDown():
            self.opacity.setValue(round(100 * state.opacity))

    def _set_opacity(self) -> None:
        self.send(evidence.display, opacity=self.opacity.sliderPosition() / 100, outlines=False)
