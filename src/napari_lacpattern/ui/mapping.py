"""Keeping a model at work on what the window shows."""

from __future__ import annotations

import atexit
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_lacpattern.demo import demo_model
from napari_lacpattern.errors import UserError
from napari_lacpattern.inference.analysis import Analysis
from napari_lacpattern.inference.queue import Queue
from napari_lacpattern.models.hub import DEFAULT_MODEL, NotServedError
from napari_lacpattern.models.model import Model, load_model
from napari_lacpattern.progress import Progress
from napari_lacpattern.report.case import Member
from napari_lacpattern.review.review import Review
from napari_lacpattern.ui import view
from napari_lacpattern.ui.case_analysis import analyse_case
from napari_lacpattern.ui.session import Session
from napari_lacpattern.ui.summaries import Summary
from napari_lacpattern.ui.tasks import Task

NO_MODEL = ""
DEMO_MODEL = "<demo>"
_LAST_MODEL = "model"


class Mapping(QObject):
    changed = Signal()
    not_served = Signal(str)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self._tasks = session, session.tasks
        self.device = "auto"
        self.wanted: str | None = None
        """A model to put on the next slide that opens, whatever it had."""
        self.analysis: Analysis | None = None
        self.queue = Queue()
        self._review: Review | None = None
        self._base: Model | None = None
        self._loading: Task | None = None
        self._choice: str | None = None
        """The model that the user has chosen for this case, until it has loaded."""
        self._whole: Task | None = None
        self._after_whole: Callable[[], Any] = lambda: None
        self._case = session.case
        self._not_served: set[str] = set()
        self._on_its_own = True
        atexit.register(self.queue.close)
        self.queue.failed.connect(self._on_failure)
        session.slide_changed.connect(self._on_slide)
        session.case_changed.connect(self._on_case)
        session.report_changed.connect(self._look)  # Tissue may have been added.
        camera, canvas = session.viewer.scene.camera, session.viewer.canvas
        self._view_events = [camera.events.center, camera.events.zoom, canvas.events.size]
        for event in self._view_events:
            event.connect(self._look)

    @property
    def is_loading(self) -> bool:
        return self._loading in self._tasks.running

    @property
    def is_analysing_all(self) -> bool:
        return self._whole in self._tasks.running

    def choose(self, source: str) -> None:
        """Map the case's slides with a model folder or hub id, `DEMO_MODEL` or `NO_MODEL`."""
        review, workspace = self.session.require_review(), self.session.workspace
        others = [m.key for m in self.session.case.members if m.key != review.slide.fingerprint]

        def switch(progress: Progress) -> None:
            model = self._load(source, progress)
            review.mapper.use(model)
            if not (model and model.info.synthetic):  # It must not meet a real slide unasked.
                workspace.set_setting(_LAST_MODEL, model.source if model else NO_MODEL)
            if not (model and model.drawn_slides_only):
                for key in others:
                    workspace.set_model(key, review.mapper.base_info)

        self._start_loading(switch, lambda: self.session.case_edited(forget=True))
        self._choice = source

    def analyse_all(self, then: Callable[[], Any] | None = None) -> None:
        """Finish the case's slides, behind what is in view, and then call `then`."""
        session = self.session
        if not self.is_analysing_all or then:
            self._after_whole = then or (lambda: None)
        if self._whole:
            self._whole.cancel()
        self._on_its_own = True
        members, review, model = list(session.case.members), self._review, self._base

        def finished(member: Member, done: Review) -> None:
            summary = Summary.of(done)
            self._tasks.on_ui_thread(lambda: session.summaries.note(member, summary))

        def report(problems: list[str]) -> None:
            session.redraw()
            if problems:
                self._on_failure(problems[0])
            self._after_whole()

        self._whole = self._tasks.start(
            "Analysing",
            lambda progress: analyse_case(
                session.workspace, members, review, model, self.queue, finished, progress
            ),
            report,
        )

    def cancel(self, task: Task) -> None:
        task.cancel()
        if task is self._loading:
            self._choice = None
        if task is self._whole:
            self._on_its_own = False
            self.session.refresh_others()
        self.changed.emit()

    def close(self) -> None:
        for event in self._view_events:
            event.disconnect(self._look)
        atexit.unregister(self.queue.close)
        self.queue.close()

    def _leave_last_case(self) -> None:
        """What was asked for one case must not be done to the next."""
        if self._case is not self.session.case:
            self._case, self._choice, self._on_its_own = self.session.case, None, True
            if self._whole:
                self._whole.cancel()

    def _on_slide(self) -> None:
        self._leave_last_case()
        review = self.session.review
        if review is self._review:
            return
        if self._review:
            self._review.mapper.replaced.disconnect(self._on_replaced)
        self._review = review
        self._set_analysis(None)
        if self._loading:
            self._loading.cancel()
        if review:
            review.mapper.loader.device = self.device
            review.mapper.replaced.connect(self._on_replaced)
            wanted, self.wanted = self._choice if self.wanted is None else self.wanted, None
            if wanted is not None:
                self.choose(wanted)
            else:
                self._start_loading(lambda progress: self._give_a_model(review, progress))

    def _on_case(self) -> None:
        if not self.is_loading and self._review:
            self._continue_case()

    def _on_replaced(self) -> None:
        self._tasks.on_ui_thread(self._reload)

    def _reload(self) -> None:
        if self._review and not self.is_loading:
            self._set_analysis(None)
            self._start_loading(lambda progress: None)

    def _give_a_model(self, review: Review, progress: Progress) -> None:
        if review.mapper.info is None:
            source = self.session.workspace.setting(_LAST_MODEL)
            source = DEFAULT_MODEL if source is None else source
            if review.slide.is_synthetic and source == DEFAULT_MODEL:
                source = DEMO_MODEL
            if source not in self._not_served:
                review.mapper.use(self._load(source, progress))

    def _load(self, source: str, progress: Progress) -> Model | None:
        if source == NO_MODEL:
            return None
        try:
            folder: str | Path = demo_model(progress=progress) if source == DEMO_MODEL else source
            model = load_model(folder, device=self.device)
        except NotServedError:
            self._not_served.add(source)
            raise
        progress("Preparing the model", 0, 0)
        model.warm_up()
        progress("Preparing the model", 0, 0)  # If it was cancelled meanwhile, go no further.
        return model

    def _start_loading(
        self, first: Callable[[Progress], None], then: Callable[[], Any] = lambda: None
    ) -> None:
        review = self.session.require_review()

        def work(progress: Progress) -> tuple[Analysis | None, Model | None]:
            first(progress)
            if analysis := review.mapper.analysis():
                analysis.model.warm_up()
            return analysis, review.mapper.base()

        def ready(loaded: tuple[Analysis | None, Model | None]) -> None:
            (analysis, self._base), self._choice = loaded, None
            if analysis and analysis.prediction is not review.mapper.prediction:
                return self._reload()
            self._set_analysis(analysis)
            then()
            return self._continue_case()

        def failed(error: Exception) -> None:
            self._choice = None
            if isinstance(error, NotServedError):
                self.not_served.emit(error.source)
            else:
                self._tasks.complain(error)
            self.changed.emit()

        if self._loading:
            self._loading.cancel()
        self._loading = self._tasks.start("Loading the model", work, ready, failed)
        self.changed.emit()

    def _continue_case(self) -> None:
        has_several = len(self.session.case.members) > 1
        if self.is_analysing_all or (has_several and self._on_its_own and self.analysis):
            self.analyse_all()

    def _set_analysis(self, analysis: Analysis | None) -> None:
        if self.analysis and self.analysis is not analysis:
            self.analysis.failed.disconnect(self._on_failure)
            self.queue.drop(self.analysis)
        self.analysis = analysis
        if analysis:
            analysis.failed.connect(self._on_failure, unique=True)
            self._look()
        self.changed.emit()

    def _look(self) -> None:
        if self.analysis:
            self.queue.look_at(self.analysis, view.visible_rect(self.session.viewer))

    def _on_failure(self, message: str) -> None:
        self._tasks.on_ui_thread(lambda: self._tasks.complain(UserError(message)))
