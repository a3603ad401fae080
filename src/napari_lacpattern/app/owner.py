"""The owner of a window's state. Its one thread makes every change, and is not the UI's."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any, Concatenate, ParamSpec

from psygnal import EmitLoopError, Signal

from napari_lacpattern.app import downloading
from napari_lacpattern.app.analyser import CHOOSING, LOADING, Analyser
from napari_lacpattern.app.choice import LAST_CHOSEN
from napari_lacpattern.app.jobs import Jobs, Run
from napari_lacpattern.app.lessons import Fit
from napari_lacpattern.app.listing import Backlog
from napari_lacpattern.app.reviews import Reviews
from napari_lacpattern.app.state import Answers, Message, State
from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError, legible, one_line
from napari_lacpattern.geometry import Box
from napari_lacpattern.models.loader import Loader, NotOnDiskError
from napari_lacpattern.models.running import notices
from napari_lacpattern.report.case import Case
from napari_lacpattern.report.report import make_report
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.store.database import NotSavedError

Arguments = ParamSpec("Arguments")

log = logging.getLogger(__name__)


class App:
    """Only `send` and `close` are for other threads. After each command, and each job's result,
    it works out the rest of the state and announces it, so nobody has to ask for a refresh."""

    changed = Signal(State)
    progressed = Signal(State)
    """Like `changed`, for the steady flow of an analysis, which need not be shown at once."""
    cells_changed = Signal(Box)
    """On the slide that is on screen."""

    def __init__(
        self,
        workspace: Workspace | None = None,
        *,
        on_owner: Run | None = None,
        on_worker: Run | None = None,
    ) -> None:
        self.state = State()
        self.loader = Loader(may_download=set())
        self.jobs = Jobs(self._post, on_worker, self.complain)
        self.wanted_model: str | None = None
        """For the next slide that opens, and its case."""
        self.followers: list[Callable[[App], None]] = []
        """Each is called after every change, to start the work that it calls for."""
        self.last_followers: list[Callable[[App], None]] = []
        """These come after the open case has started its work, and has its numbers."""
        self.visited: list[Box] = []
        """The foci and the areas to check that have been shown on this slide."""
        self.encoder: str | None = None
        """For learning, where the user has chosen one."""
        self.follows_corrections = True
        self.is_corrected = False
        """Whether there is a correction that has not been followed yet."""
        self.fit: Fit | None = None
        """That of the corrections as they are, once it has been begun."""
        self.last_painted: Label | None = None
        self.checked: object = None
        """What the spot check's summary was read for. None has it read again."""
        self.looking_saved = 0.0
        """When what has been seen was last saved, by the monotonic clock."""
        self.has_picture, self.may_show_maps = threading.Event(), threading.Event()
        """A program that is starting clears these, so that nothing delays its first picture."""
        self.has_picture.set()
        self.may_show_maps.set()
        self.backlog = Backlog()
        self._workspace = workspace
        self._thread = ThreadPoolExecutor(1, "lacpattern-owner")
        self._on_owner = on_owner or self._thread.submit
        self._posting = threading.RLock()
        self._last_posted: object = None
        self._counted: object = None
        self._is_closed = False
        notices.said.connect(self._on_notice)

    # These are made on first use, which is on the owner's thread: the workspace may be on a share.

    @cached_property
    def workspace(self) -> Workspace:
        return self._workspace or Workspace()

    @cached_property
    def case(self) -> Case:
        return Case(self.workspace)

    @cached_property
    def reviews(self) -> Reviews:
        routinely = partial(self._post, routine=True)
        return Reviews(self.workspace, self.jobs, self.loader, routinely, self._on_cells)

    @cached_property
    def analyser(self) -> Analyser:
        analyser = Analyser(self.jobs, self.reviews, self.loader, self.complain)
        analyser.queue.failed.connect(self._on_failure)
        return analyser

    def send(
        self,
        command: Callable[Concatenate[App, Arguments], object],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> None:
        """Have a command run. Commands run in the order in which they are sent."""
        self._post(lambda: command(self, *arguments, **options))

    def close(self) -> None:
        """What has been sent is still done, and saved."""
        if not self._is_closed:
            self._is_closed = True
            self._thread.shutdown()
            self.save_looking()
            self.jobs.close()
            if "analyser" in vars(self):
                self.analyser.queue.close()

    @property
    def is_analysing(self) -> bool:
        return "analyser" in vars(self) and self.analyser.queue.is_working

    @property
    def review(self) -> Review:
        if self.state.review is None:
            raise UserError("Open a slide first")
        return self.state.review

    def set(self, **fields: Any) -> None:
        changes = {k: value for k, value in fields.items() if getattr(self.state, k) != value}
        self.state = dataclasses.replace(self.state, **changes) if changes else self.state

    def say(self, text: str, answers: Answers | None = None) -> None:
        self.set(message=Message(legible(text), answers or {}))

    def complain(self, error: BaseException, retry: Callable[[], Any] | None = None) -> None:
        """Tell the user, and never with a traceback. A download is offered, and then `retry`."""
        while isinstance(error, EmitLoopError) and error.__cause__:
            error = error.__cause__
        if isinstance(error, NotOnDiskError):
            retry = retry or self.analyser.try_again
            return downloading.ask(error.source, self.loader, self.jobs, self.say, retry)
        text = legible(str(error))
        if not isinstance(error, UserError):
            log.error("unexpected error", exc_info=error)
            text = f"Something went wrong: {one_line(error)}"
        if not (self.state.message and self.state.message.text == text):
            self.set(message=Message(text, {"OK": None}, is_problem=True))
        return None

    def save_looking(self) -> None:
        self.looking_saved = time.monotonic()
        if self.state.review:
            self.state.review.seen.save()

    def require_saved(self) -> None:
        self.save_looking()
        try:
            self.workspace.database.flush()
        except NotSavedError as error:
            raise UserError("This slide stays open until its corrections are saved") from error

    def _post(self, change: Callable[[], object], *, routine: bool = False) -> None:
        def run() -> None:
            # Votes come faster than they can be shown, so only the last that waits is followed.
            is_last = self._last_posted is run
            for step in (change, self._follow) if is_last or not routine else (change,):
                try:
                    step()
                except Exception as error:
                    self.complain(error)
            self.set(jobs=tuple(self.jobs.running))
            (self.progressed if routine else self.changed).emit(self.state)

        # The pool refuses once the window has closed, or Python is exiting.
        with self._posting, contextlib.suppress(RuntimeError):
            self._last_posted = run
            self._on_owner(run)

    def _follow(self) -> None:
        self._describe()
        for follower in self.followers:
            follower(self)
        self.analyser.follow(self.case, self.state.member, self.state.review)
        self._describe()
        for follower in self.last_followers:
            follower(self)

    def _describe(self) -> None:
        """Work out the fields that follow from the case and its reviews."""
        case, member, review = self.case, self.state.member, self.state.review
        message = self.state.message
        self.reviews.follow(case.members, member)
        summaries = tuple(map(self.reviews.summary, case.members))
        check = self.state.spot_check
        if self._counted != (basis := (summaries, case.findings, case.name, [*case.damage], check)):
            self._counted = basis
            damage = [text for each in summaries if each.measures.included for text in each.damage]
            slides = [each.measures for each in summaries]
            report = make_report(slides, case.findings, case.name, case.damage + damage, check)
            self.set(summaries=summaries, report=report)
        if (
            message
            and message.reword
            and (text := message.reword(self.state.report)) != message.text
        ):
            self.set(message=dataclasses.replace(message, text=text))
        mapper, analysis = review.mapper if review else None, self.analyser.analysis
        is_loading = self.jobs.is_busy(LOADING) or self.jobs.is_busy(CHOOSING)
        edits = tuple(review.history.edits) if review else ()
        is_begun = any(edit.target != "pins" for edit in edits)
        is_new = mapper and not (mapper.info or is_loading or is_begun)
        is_new = is_new and self.state.reading.blindness != "model"
        self.set(
            members=tuple(case.members),
            overview=self.reviews.summary(member).overview if member and review else None,
            unsaved=self.workspace.database.has_unsaved,
            model=mapper.info if mapper else None,
            has_learned=bool(mapper and mapper.info != mapper.base_info),
            is_teaching=bool(mapper and mapper.base_info is None),
            device=analysis.model.device if analysis else "",
            offers_models=bool(is_new) and self.workspace.setting(LAST_CHOSEN) is None,
            edits=edits,
            can_undo=bool(review and review.history.next_undo),
            can_redo=bool(review and review.history.next_redo),
        )

    def _on_cells(self, review: Review, box: Box) -> None:
        if review is self.state.review:
            self.cells_changed.emit(box)

    def _on_failure(self, message: str) -> None:
        self._post(lambda: self.complain(UserError(message)))

    def _on_notice(self, notice: str) -> None:
        self._post(lambda: self.say(notice, {"OK": None}))
