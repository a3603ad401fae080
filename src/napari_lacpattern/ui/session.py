"""What one napari window is reviewing: a case, and the slide of it that is on screen."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari.layers import Image, Layer
from qtpy.QtCore import QObject, QTimer, Signal
from superqt.utils import QSignalThrottler

from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Box
from napari_lacpattern.progress import Progress
from napari_lacpattern.report.case import Case, Member
from napari_lacpattern.report.measures import SlideMeasures, measure
from napari_lacpattern.report.report import Report, make_report
from napari_lacpattern.review.database import NotSavedError
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.slide.pixel_size import PixelSizeError
from napari_lacpattern.slide.slide import Slide
from napari_lacpattern.ui import view
from napari_lacpattern.ui.memory import release_freed_memory
from napari_lacpattern.ui.overlay import Overlay
from napari_lacpattern.ui.reader import SLIDE_PATH, slide_layer
from napari_lacpattern.ui.summaries import Summaries, Summary
from napari_lacpattern.ui.tasks import Task, Tasks

if TYPE_CHECKING:
    from napari import Viewer

_REDRAW_MS = 200
_SYNC_MS = 2000


class Session(QObject):
    """Its methods are for the UI thread, and its signals are emitted there."""

    slide_changed = Signal()
    """Another slide, or none, is on screen, or its review has become ready."""
    case_changed = Signal()
    report_changed = Signal()
    said = Signal(str)

    def __init__(self, viewer: Viewer, workspace: Workspace) -> None:
        super().__init__()
        self.viewer, self.workspace = viewer, workspace
        self.tasks = Tasks()
        self.case = Case(workspace)
        self.member: Member | None = None
        self.overlay: Overlay | None = None
        self.needs_pixel_size: str | None = None
        self.summaries = Summaries(workspace, self.tasks)
        self.summaries.changed.connect(self._recount)
        self.report: Report = make_report([])
        self._image: Image | None = None
        self._opening: Task | None = None

        self._redraw = QSignalThrottler(parent=self)
        self._redraw.setTimeout(_REDRAW_MS)
        self._redraw.triggered.connect(self._catch_up)
        self._stale: deque[Box] = deque()
        """Where cells have changed since they were drawn. Any thread adds to it."""
        self._outside_changes = workspace.database.outside_changes
        self._sync = QTimer(self)
        self._sync.timeout.connect(self._keep_in_step)
        self._sync.start(_SYNC_MS)
        viewer.layers.events.inserted.connect(self._on_layers_changed)
        viewer.layers.events.removed.connect(self._on_layers_changed)
        self._on_layers_changed()

    @property
    def review(self) -> Review | None:
        return self.overlay.review if self.overlay else None

    def require_review(self) -> Review:
        if self.review is None:
            raise UserError("Open a slide first")
        return self.review

    def open(self, paths: Iterable[Path]) -> None:
        """Open slides as one tumour, or the case that they already belong to."""
        paths = list(paths)

        def find(progress: Progress) -> tuple[Case, Member]:
            case = Case.of_slides(self.workspace, paths)
            named = [m for m in case.members if m.path in {path.absolute() for path in paths}]
            return case, (named or case.members)[0]

        self.tasks.start("Opening", find, lambda found: self.open_case(*found))

    def open_case(self, case: Case, member: Member | None = None) -> None:
        self._require_saved()
        self._close_slide()
        self.case = case
        self.summaries.forget()
        if member := member or next(iter(case.members), None):
            self.show(member)
        self.case_edited()

    def show(self, member: Member, then: Callable[[], Any] = lambda: None) -> None:
        """The picture comes first; tissue, map and corrections follow when they are read."""
        self._require_saved()
        shown = self._image if self._image and self.member is None else None
        self._close_slide(keep=shown)
        self.member = member
        self.slide_changed.emit()

        def on_slide(slide: Slide) -> None:
            self._show_picture(slide)
            self._opening = self.tasks.start(
                "Finding the tissue", lambda _: Review(self.workspace, slide), on_review, on_error
            )

        def on_review(review: Review) -> None:
            self._attach(review)
            then()

        def on_error(error: Exception) -> None:
            if isinstance(error, UserError):
                self.summaries.note(member, Summary(member.failure(error)))
            if isinstance(error, PixelSizeError):
                self.needs_pixel_size = error.cause
                self.slide_changed.emit()
            else:
                self.tasks.complain(error)

        self._opening = self.tasks.start(
            "Opening", lambda _: member.open_slide(self.workspace), on_slide, on_error
        )

    def step(self, by: int) -> None:
        keys = [member.key for member in self.case.members]
        if len(keys) > 1:
            here = keys.index(self.member.key) if self.member and self.member.key in keys else -by
            self.show(self.case.members[(here + by) % len(keys)])

    def set_pixel_size(self, mpp: str) -> None:
        if self.member:
            self.workspace.open_slide(self.member.path, mpp).close()
            self.show(self.member)

    def state(self, **findings: Any) -> None:
        try:
            self.case.state(**findings)
        finally:
            self._recount()

    def case_edited(self, *, forget: bool = False) -> None:
        """Follow a change to the case's slides or, with `forget`, to their maps."""
        if self.member and self.member.key not in {member.key for member in self.case.members}:
            self._close_slide()
        if self.member is None and self.case.members:
            self.show(self.case.members[0])
        if forget:
            self.summaries.forget()
        self._summarise_others()
        self._recount()
        self.case_changed.emit()

    def refresh_others(self) -> None:
        """Measure the slides that are not on screen again. Their old numbers show meanwhile."""
        self.summaries.outdate()
        self._summarise_others()

    def redraw(self) -> None:
        """Bring the layers and the numbers up to date with the review."""
        self._stale.clear()
        if self.overlay:
            self.overlay.refresh()
        self._recount()

    def close(self) -> None:
        self._sync.stop()
        self.viewer.layers.events.inserted.disconnect(self._on_layers_changed)
        self.viewer.layers.events.removed.disconnect(self._on_layers_changed)
        self.tasks.close()

    def _recount(self) -> None:
        self.report = make_report(
            map(self._measures_of, self.case.members), self.case.findings, self.case.name
        )
        self.report_changed.emit()

    def _measures_of(self, member: Member) -> SlideMeasures:
        if self.review and self.member and member.key == self.member.key:
            measures = measure(self.review, with_model_areas=False)
        else:
            measures = self.summaries[member].measures
        return measures.model_copy(update={"included": member.included})

    def _summarise_others(self) -> None:
        current = self.member.key if self.member else None
        self.summaries.read([member for member in self.case.members if member.key != current])

    def _show_picture(self, slide: Slide) -> None:
        if self._image is None:
            self._image = Layer.create(*slide_layer(slide))
            self.viewer.layers.insert(0, self._image)
        else:
            for name, value in view.placement(slide.mpp).items():
                setattr(self._image, name, value)
        self.viewer.canvas.overlays.scale_bar.update({"visible": True, "box": True})
        self.viewer.reset_view()

    def _attach(self, review: Review) -> None:
        self.overlay = Overlay(self.viewer, review)
        self.overlay.set_visible(True)
        review.changed.connect(self._on_cells_changed)
        self.slide_changed.emit()
        self._recount()
        self.tasks.start("", lambda _: release_freed_memory())
        if (member := self.member) and not self.summaries[member].thumbnail:
            self.tasks.start("", lambda _: Summary.of(review), partial(self.summaries.note, member))

    def _on_cells_changed(self, box: Box) -> None:
        self._stale.append(box)
        self.tasks.on_ui_thread(lambda: self._redraw.throttle() if self._stale else None)

    def _catch_up(self) -> None:
        """Most of an analysis is out of view, and need not be drawn."""
        changed = [self._stale.popleft() for _ in range(len(self._stale))]
        if self.overlay and any(map(self.overlay.holds, changed)):
            self.overlay.refresh()
        self._recount()

    def _close_slide(self, keep: Image | None = None) -> None:
        """The file is left for the last thread that reads it to close."""
        if self._opening:
            self._opening.cancel()
        overlay, image, member = self.overlay, self._image, self.member
        self.overlay, self._image, self.member, self.needs_pixel_size = None, keep, None, None
        if overlay and member:
            overlay.review.changed.disconnect(self._on_cells_changed)
            picture = self.summaries[member].thumbnail
            self.summaries.note(member, Summary(measure(overlay.review), picture))
        with self.viewer.layers.batched_update():  # Or napari collects garbage after each layer.
            if overlay:
                overlay.remove()
            if image is not keep and image in self.viewer.layers:
                self.viewer.layers.remove(image)
        self.slide_changed.emit()

    def _on_layers_changed(self) -> None:
        # Not now: napari is in the middle of changing the list.
        self.tasks.on_ui_thread(self._follow_layers)

    def _follow_layers(self) -> None:
        """Take over a slide that napari's own Open has added, or let go of one that is deleted."""
        slides = [layer for layer in self.viewer.layers if SLIDE_PATH in layer.metadata]
        if new := [layer for layer in slides if layer is not self._image]:
            if self.workspace.database.has_unsaved:
                for layer in new:
                    self.viewer.layers.remove(layer)
            self._require_saved()
            for layer in new[:-1]:
                self.viewer.layers.remove(layer)
            self._close_slide(keep=new[-1])
            path = Path(new[-1].metadata[SLIDE_PATH])
            self.case = Case.of_slides(self.workspace, [path])
            self.summaries.forget()
            self.show(next((m for m in self.case.members if m.path == path), self.case.members[0]))
            self.case_edited()
            if len(new) > 1:
                self.said.emit("One slide is shown at a time. To pool slides, add them under Case.")
        elif self._image is not None and not slides:
            self._close_slide()

    def _require_saved(self) -> None:
        try:
            self.workspace.database.flush()
        except NotSavedError as error:
            raise UserError("This slide stays open until its corrections are saved") from error

    def _keep_in_step(self) -> None:
        """Retry what could not be saved, and take in what other windows have saved."""
        database = self.workspace.database
        with self.tasks.guarded():
            if database.has_unsaved:
                database.flush()
                self.said.emit("Everything is saved again.")
            if self.review:
                self.review.history.sync()
            if self._outside_changes != (now := database.outside_changes):
                self._outside_changes = now
                self._follow_outside_changes()

    def _follow_outside_changes(self) -> None:
        members = self.case.members
        self.case.reload()
        if self.case.members != members:
            self.case_edited()
        if (review := self.review) and self.member and not review.is_as_remembered:
            self.show(self.member)
        self.refresh_others()
        self._recount()
