"""From a number to the tissue behind it: foci, close votes, and what to check next."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from qtpy.QtCore import QObject, QTimer, Signal

from napari_lacpattern.classes import Label
from napari_lacpattern.geometry import Box, Bytes, Patch, Point
from napari_lacpattern.inference.cells import BY_A_PERSON, LABEL_BITS, STATE_BITS, State
from napari_lacpattern.report.attention import Suggestion, next_to_check
from napari_lacpattern.review import regions
from napari_lacpattern.review.review import Review
from napari_lacpattern.ui import view
from napari_lacpattern.ui.editor import Editor
from napari_lacpattern.ui.session import Session

_STANDINGS = {
    State.GLASS: "Glass",
    State.WAITING: "Not analysed",
    State.UNREAD: "Could not be read",
    State.PROVISIONAL: "Provisional",
}
_UNCERTAINTY_DELAY_MS = 600


class Evidence(QObject):
    changed = Signal()

    def __init__(self, session: Session, editor: Editor) -> None:
        super().__init__()
        self.session, self._editor = session, editor
        self.shows_uncertainty = False
        self._seen_foci: list[Box] = []
        self._checked: list[Box] = []
        self._later = QTimer(self)
        self._later.setSingleShot(True)
        self._later.timeout.connect(self._update_uncertainty)
        session.slide_changed.connect(self._checked.clear)
        session.report_changed.connect(self._uncertainty_is_stale)

    def describe(self, point: Point) -> str:
        """What is under the pointer."""
        review = self.session.review
        if review is None or (cell := review.grid.box_at(point)).is_empty:
            return ""
        value = review.cells[cell.top, cell.left]
        state = value & STATE_BITS
        standing = _STANDINGS.get(state, "")
        if state in BY_A_PERSON:
            standing = f"{Label(value & LABEL_BITS).title}, {BY_A_PERSON[state]}"
        top = list(regions.probabilities_at(review, point).items())[:3]
        votes = ", ".join(f"{label.text} {share:.0%}" for label, share in top if share >= 0.005)
        return ". ".join(filter(None, [standing, votes and f"Model: {votes}"]))

    def next_focus(self, label: Label) -> None:
        """Show one class alone, and go to its largest focus or, asked again, the next largest."""
        review, overlay = self.session.require_review(), self.session.overlay
        assert overlay is not None
        if not review.totals.areas_mm2[label] and self._show_on_another_slide(label):
            return
        if overlay.isolated is not label:
            self._seen_foci = []
            overlay.isolate(label)
        self.changed.emit()

        def arrive(foci: list[regions.Focus]) -> None:
            if review is not self.session.review:
                return
            if not foci:
                self.show_all()
                self.session.said.emit(f"No {label.title.lower()} on this slide.")
                return
            # By place, not by rank: relabelling a focus moves the others up.
            if all(focus.patch.box in self._seen_foci for focus in foci):
                self._seen_foci = []
            rank = next(n for n, f in enumerate(foci) if f.patch.box not in self._seen_foci)
            self._seen_foci.append(foci[rank].patch.box)
            self._visit(review, foci[rank].patch, foci[rank].patch.box)
            self._editor.asked.emit(
                f"{label.title}: focus {rank + 1}, {foci[rank].mm2:.2f} mm² "
                f"of {review.totals.areas_mm2[label]:.2f} mm² on this slide.",
                {"Next focus": lambda: self.next_focus(label), "Show all classes": self.show_all},
            )

        self.session.tasks.start("", lambda _: regions.foci(review, label), arrive)

    def show_deciding(self, classes: Sequence[Label]) -> None:
        """Go to the class, of those in doubt, that is not yet on show."""
        present = [label for label in classes if self.session.report.areas_mm2[label]]
        shown = self.session.overlay.isolated if self.session.overlay else None
        if present:
            after = present.index(shown) + 1 if shown in present else 0
            self.next_focus(present[after % len(present)])

    def show_all(self) -> None:
        if self.session.overlay and self.session.overlay.isolated:
            self.session.overlay.isolate(None)
        self._editor.select(None)
        self.session.said.emit("")
        self.changed.emit()

    def check_next(self) -> None:
        review, areas = self.session.require_review(), self.session.report.areas_mm2
        checked = set(self._checked)

        def arrive(found: Suggestion | None) -> None:
            if review is not self.session.review:
                return
            if found is None:
                self.session.said.emit("No unreviewed part of the map is left to check.")
                return
            self.show_all()
            self._checked.append(found.area)
            self._visit(review, found.patch, found.area)
            stake = "could change" if found.decisive else "would not change"
            self.session.said.emit(
                f"Mapped as {found.shown.title.lower()}, but may be {found.rival.title.lower()}. "
                f"Errors of this kind {stake} the grade or subtype. Accept it, or pick a class."
            )

        self.session.tasks.start(
            "Searching", lambda _: next_to_check(review, areas, checked), arrive
        )

    def show_uncertainty(self, shown: bool) -> None:
        self.shows_uncertainty = shown
        self._update_uncertainty()
        self.changed.emit()

    def _visit(self, review: Review, patch: Patch, box: Box) -> None:
        view.go_to(self.session.viewer, box.rect(review.grid.cell_um))
        self._editor.select(patch)

    def _show_on_another_slide(self, label: Label) -> bool:
        areas = {
            s.fingerprint: s.areas_mm2.get(label, 0)
            for s in self.session.report.slides
            if s.included
        }
        best = max(self.session.case.members, key=lambda member: areas.get(member.key, 0))
        if areas.get(best.key):
            self.session.show(best, then=lambda: self.next_focus(label))
        return bool(areas.get(best.key))

    def _uncertainty_is_stale(self) -> None:
        if self.shows_uncertainty and not self._later.isActive():
            self._later.start(_UNCERTAINTY_DELAY_MS)

    def _update_uncertainty(self) -> None:
        if (overlay := self.session.overlay) is None:
            return
        if not self.shows_uncertainty:
            overlay.show_uncertainty(None)
            return

        def show(closeness: Bytes) -> None:
            if self.shows_uncertainty and overlay is self.session.overlay:
                overlay.show_uncertainty(closeness)

        review = overlay.review
        self.session.tasks.start(
            "",
            lambda _: (255 * regions.runners_up(review, review.grid.box)[1]).astype(np.uint8),
            show,
        )
