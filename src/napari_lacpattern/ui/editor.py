"""What the pathologist can do to the map: the class in hand, the selection, and its actions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_lacpattern.classes import PATTERNS, Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Patch, Point
from napari_lacpattern.models.built_in import BUILT_IN_ENCODER
from napari_lacpattern.models.hub import NotServedError
from napari_lacpattern.models.model import load_model
from napari_lacpattern.progress import Progress
from napari_lacpattern.report.report import measured_percent
from napari_lacpattern.review import learning, regions
from napari_lacpattern.review.history import Edit
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.second_look import Proposal, second_look
from napari_lacpattern.ui.session import Session


class Editor(QObject):
    changed = Signal()
    asked = Signal(str, dict)
    """A sentence, and the answers to offer: each a button's text and what it does."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.label = Label.ACINAR
        self.only: Label | None = None
        """Relabelling the selection changes just this class."""
        session.slide_changed.connect(self.changed)

    @property
    def selection(self) -> Patch | None:
        return self.session.overlay.selection if self.session.overlay else None

    def select(self, patch: Patch | None) -> None:
        if overlay := self.session.overlay:
            had_proposal = overlay.proposal is not None
            overlay.selection, overlay.proposal, self.only = patch or None, None, None
            if had_proposal:
                self.session.said.emit("")
            (overlay.refresh if had_proposal else overlay.refresh_marks)()
        self.changed.emit()

    def select_region(self, point: Point) -> None:
        self.select(regions.region_at(self.session.require_review(), point))

    def pick(self, label: Label) -> None:
        """Take a class in hand and, if something is selected, give it that class."""
        self.label = label
        if self.selection:
            self._on_selection(lambda review, patch: review.paint(patch, label, only=self.only))
        self.changed.emit()

    def paint(self, patch: Patch) -> None:
        self._apply(lambda review: review.paint(patch, self.label))
        review = self.session.require_review()
        if patch and not (patch.mask & review.tissue[patch.box.slices]).any():
            self.session.said.emit(
                "That is glass. If it is tissue, lasso it and choose Add tissue."
            )

    def erase(self, patch: Patch) -> None:
        self._apply(lambda review: review.revert(patch))

    def accept(self) -> None:
        overlay = self.session.overlay
        if overlay and (proposal := overlay.proposal):
            self._on_selection(lambda review, patch: proposal.accept(review))
        else:
            self._on_selection(Review.accept)

    def revert(self) -> None:
        self._on_selection(Review.revert)

    def add_tissue(self) -> None:
        self._on_selection(Review.add_tissue)

    def not_this(self) -> None:
        """The selection stays, so that the key can be pressed again."""
        patch = self._require_selection()
        label = self._apply(lambda review: regions.take_next_class(review, patch))
        self.session.said.emit(f"Now {label.title.lower()}, the model's next choice.")

    def look_again(self, source: str | None = None) -> None:
        """Re-run the selection in eight orientations, or with the model at `source`."""
        patch, review = self._require_selection(), self.session.require_review()

        def work(progress: Progress) -> Proposal:
            other = load_model(source, device=review.mapper.loader.device) if source else None
            return second_look(review, patch, other, progress)

        def preview(proposal: Proposal) -> None:
            if (overlay := self.session.overlay) and overlay.review is review:
                self.select(proposal.patch)
                overlay.proposal = proposal
                overlay.refresh()
                self.asked.emit(
                    f"Preview by {proposal.by}: {proposal.changed_share(review):.0%} of the "
                    "selection would change.",
                    {"Accept": self.accept, "Reject": lambda: self.select(None)},
                )

        self.session.tasks.start("Looking again", work, preview)

    def learn(self, encoder: str | None = None) -> None:
        review = self.session.require_review()
        before = measured_percent(review.totals.areas_mm2)

        def learned(edit: Edit) -> None:
            if review is not self.session.review:
                self.session.refresh_others()
                self.session.said.emit(f"Learned on {review.slide.path.name}. Undo works there.")
                return
            self.session.redraw()
            after = measured_percent(review.totals.areas_mm2)

            def take_back() -> None:
                if review.history.next_undo is not edit:
                    raise UserError("There are later changes; step back through them with Undo")
                self.undo()

            self.asked.emit(_shift(before, after), {"Keep": lambda: None, "Undo": take_back})

        def failed(error: Exception) -> None:
            if not isinstance(error, NotServedError) or encoder:
                self.session.tasks.complain(error)
                return
            self.asked.emit(
                "Learning needs a pretrained network, which could not be downloaded. Built-in "
                "filters need no download, but tell tissues apart less well.",
                {"Use built-in filters": lambda: self.learn(BUILT_IN_ENCODER)},
            )

        self.session.tasks.start(
            "Learning", lambda progress: learning.learn(review, progress, encoder), learned, failed
        )

    def undo(self) -> None:
        edit = self._apply(lambda review: review.history.undo())
        self.session.said.emit(f"Undone: {edit.action}." if edit else "Nothing to undo.")

    def redo(self) -> None:
        edit = self._apply(lambda review: review.history.redo())
        self.session.said.emit(f"Redone: {edit.action}." if edit else "Nothing to redo.")

    def _require_selection(self) -> Patch:
        if self.selection is None:
            raise UserError("Click a region, or lasso an area, first")
        return self.selection

    def _on_selection(self, gesture: Callable[[Review, Patch], Any]) -> None:
        patch = self._require_selection()
        try:
            gesture(self.session.require_review(), patch)
        finally:
            self.select(None)
            self.session.redraw()

    def _apply(self, gesture: Callable[[Review], Any]) -> Any:
        try:
            return gesture(self.session.require_review())
        finally:
            self.session.redraw()


def _shift(before: dict[Label, float] | None, after: dict[Label, float] | None) -> str:
    if not after:
        return "Learned. No growth pattern is mapped so far."
    before = before or dict.fromkeys(PATTERNS, 0.0)
    moves = [
        f"{label.text} {before[label]:.0f} → {after[label]:.0f}%"
        for label in PATTERNS
        if round(before[label]) != round(after[label])
    ]
    return f"Learned. On this slide: {', '.join(moves) or 'the percentages stay as they were'}."
