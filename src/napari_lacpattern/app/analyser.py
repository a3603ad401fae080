"""Keeping the models at work: on what is in view, then on a sample of the case, then the rest."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakSet

from napari_lacpattern.app.choice import DEMO_MODEL, LAST_CHOSEN, model_for, model_of_case
from napari_lacpattern.app.jobs import Jobs, Scope
from napari_lacpattern.app.reviews import Reviews
from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Rect
from napari_lacpattern.handover import ELSEWHERE
from napari_lacpattern.inference.analysis import Analysis
from napari_lacpattern.inference.prediction import Prediction
from napari_lacpattern.inference.queue import Queue
from napari_lacpattern.inference.sampling import SAMPLE_BLOCKS
from napari_lacpattern.models.loader import Loader, NotOnDiskError
from napari_lacpattern.models.model import Model
from napari_lacpattern.progress import Progress
from napari_lacpattern.report.case import Case, Member
from napari_lacpattern.review.review import Review

CHOOSING, LOADING, WHOLE, TEACHING = "choosing", "loading", "whole", "teaching"
_PROGRESS_EVERY_S = 0.2
_LEAST_SAMPLE = 25


class Analyser:
    """Nobody tells it what to start: `follow` compares what runs with what is wanted."""

    def __init__(
        self, jobs: Jobs, reviews: Reviews, loader: Loader, complain: Callable[[Exception], None]
    ) -> None:
        self._jobs, self._reviews, self._loader = jobs, reviews, loader
        self._complain = complain
        self.queue = Queue()
        self.view: Rect | None = None
        self.analysis: Analysis | None = None
        """Of the slide on screen."""
        self._warm: Model | None = None
        """Kept from one slide to the next, or its network would be loaded for each."""
        self._given_up: WeakSet[Prediction] = WeakSet()
        self._offered: set[str] = set()
        """The slides that have had their chance of a model."""
        self._passed: set[str] = set()
        """The slides that this run over the whole case cannot finish."""
        self._sampled: dict[str, str | None] = {}
        """The model with which each slide was sampled."""
        self._waiting: list[Callable[[], Any]] = []
        self._goes_on_unasked = True

    def start_case(self) -> None:
        self._waiting, self._goes_on_unasked = [], True
        self.try_again()

    def try_again(self) -> None:
        self._given_up, self._offered, self._passed = WeakSet(), set(), set()

    def finish_case(self, then: Callable[[], Any]) -> None:
        """Map all that can be mapped, behind what is in view, and then call `then`."""
        self._waiting.append(then)
        self.try_again()
        self._goes_on_unasked = True

    def stop(self, lane: str | None, shown: Review | None) -> None:
        """After Cancel, what was cancelled does not start again by itself."""
        if lane in (WHOLE, LOADING, CHOOSING):
            self._waiting, self._goes_on_unasked = [], False
        if lane == LOADING and shown and shown.mapper.prediction:
            self._given_up.add(shown.mapper.prediction)

    def follow(self, case: Case, member: Member | None, shown: Review | None) -> None:
        prediction = shown.mapper.prediction if shown else None
        if self.analysis and self.analysis.prediction is not prediction:
            self.queue.look_at(self.analysis, None)
            if not self.queue.is_analysing_whole(self.analysis):
                self.queue.drop(self.analysis)
            self.analysis = None
        if self.analysis:
            self.queue.look_at(self.analysis, self.view)
        if self._jobs.is_busy(CHOOSING):
            return
        if member and shown and self.analysis is None and not self._jobs.is_busy(LOADING):
            self._start_on_screen(case, member, shown)
        if self._jobs.is_busy(TEACHING):  # What would be mapped now is about to be replaced.
            self._jobs.cancel_lane(WHOLE)
            return
        is_wanted = self._waiting or (self._goes_on_unasked and prediction)
        if is_wanted and not (self._jobs.is_busy(WHOLE) or self._jobs.is_busy(LOADING)):
            self._continue(case, member)

    def map_whole(
        self, review: Review, title: str, progress: Progress, only_sample: int | None = None
    ) -> list[str]:
        """For a worker: wait while it is mapped behind the view. Returns what went wrong."""
        if (analysis := _loading(review)(progress)) is None:
            return []
        analysis.prediction.retry()
        analysis.errors.clear()

        def left() -> int:
            return len(analysis.sample(only_sample) if only_sample else analysis.jobs())

        at_first = left()
        try:
            # Learning or undoing replaces the prediction, and `follow` then starts afresh.
            while analysis.prediction is review.mapper.prediction:
                if only_sample:
                    progress(title, at_first - left(), at_first)
                else:
                    progress(title, *analysis.prediction.progress)
                # Each time, as a job that was cancelled may withdraw it after this one has begun.
                self.queue.analyse_whole(analysis, only_sample=only_sample)
                if self.queue.wait_for(analysis, _PROGRESS_EVERY_S) and not left():
                    break
        finally:
            self.queue.analyse_whole(analysis, False)
        review.workspace.cache.trim()
        return analysis.errors

    def _start_on_screen(self, case: Case, member: Member, review: Review) -> None:
        prediction = review.mapper.prediction
        if prediction is None:
            self._offer_model(case, member, review, Scope.SLIDE, LOADING)
            return

        def ready(analysis: Analysis | None) -> None:
            if analysis and analysis.prediction is review.mapper.prediction:
                self.analysis, self._warm = analysis, analysis.model
                analysis.failed.connect(self.queue.failed, unique=True)

        def failed(error: Exception) -> None:
            self._given_up.add(prediction)
            if review.mapper.is_unfinished or not isinstance(error, NotOnDiskError):
                self._complain(error)

        if prediction not in self._given_up and not is_from_elsewhere(review):
            title, work = "Loading the model", _loading(review)
            self._jobs.start(title, work, ready, failed, scope=Scope.SLIDE, lane=LOADING)

    def _offer_model(
        self, case: Case, member: Member, review: Review, scope: Scope, lane: str
    ) -> bool:
        """Give a slide that has no model the case's, or else the one that was last chosen."""
        if member.key in self._offered or case.workspace.is_model_hidden(member.key):
            return False
        last = case.workspace.setting(LAST_CHOSEN)
        demo = DEMO_MODEL if review.slide.is_synthetic else None
        candidates = model_of_case(case, self._reviews, review), last, demo
        if not next((each for each in candidates if each is not None), None):
            self._offered.add(member.key)
            return False

        def load(progress: Progress) -> Model | None:
            return model_for(self._loader, *candidates, progress=progress)

        def give(model: Model | None) -> None:
            self._offered.add(member.key)
            if review.mapper.info is None:
                review.mapper.use(model)

        def failed(error: Exception) -> None:
            self._offered.add(member.key)
            self._complain(error)

        title = "Loading the model"
        self._jobs.start(title, load, give, failed, scope=scope, lane=lane, holds=[review])
        return True

    def _continue(self, case: Case, shown: Member | None) -> None:
        members = [member for member in case.members if member.included]
        members.sort(key=lambda member: not (shown and member.key == shown.key))
        if not all(map(self._reviews.is_read, members)):
            return
        left = [
            member
            for member in members
            if self._reviews.summary(member).measures.state in ("not analysed", "provisional")
            and member.key not in self._passed
        ]
        if not left:
            waiting, self._waiting = self._waiting, []
            for then in waiting:
                then()
            return
        # The estimate needs some of every slide, so none is finished before all are sampled.
        unsampled = [member for member in left if not self._is_sampled(member)]
        sample = max(_LEAST_SAMPLE, SAMPLE_BLOCKS // len(members)) if unsampled else None
        if not (sample or self._waiting or len(case.members) > 1):
            return
        member, number = (unsampled or left)[0], len(members) - len(unsampled or left) + 1
        title = "Sampling" if sample else "Analysing"
        title += f" slide {number} of {len(members)}" if len(members) > 1 else ""

        def opened(reviews: list[Review]) -> None:
            if not reviews:
                return
            review = reviews[0]
            if review.mapper.prediction and not is_from_elsewhere(review):
                self._map(member, review, title, sample)
            elif review.mapper.prediction or not self._offer_model(
                case, member, review, Scope.CASE, WHOLE
            ):
                self._passed.add(member.key)
                self._continue(case, shown)

        self._reviews.request([member], opened, title, lane=WHOLE)

    def _is_sampled(self, member: Member) -> bool:
        return (
            self._sampled.get(member.key, "") == self._reviews.summary(member).measures.model_hash
        )

    def _map(self, member: Member, review: Review, title: str, sample: int | None) -> None:
        def failed(error: Exception) -> None:
            self._passed.add(member.key)
            self._complain(error)

        def done(errors: list[str]) -> None:
            if errors:
                failed(UserError(errors[0]))
            elif sample:
                self._sampled[member.key] = prediction.model.digest if prediction else None
            elif review.mapper.prediction is prediction and review.totals.coverage < 1:
                self._passed.add(member.key)

        prediction = review.mapper.prediction
        work = partial(self.map_whole, review, title, only_sample=sample)
        self._jobs.start(title, work, done, failed, lane=WHOLE, holds=[review])


def is_from_elsewhere(review: Review) -> bool:
    """Whether its map came in a pack, without the model that could add to it."""
    base, lesson = review.mapper.base_info, review.mapper.lesson
    return ELSEWHERE in (base and base.source, lesson and lesson.encoder_source)


def _loading(review: Review) -> Callable[[Progress], Analysis | None]:
    def load(progress: Progress) -> Analysis | None:
        if analysis := review.mapper.analysis():
            analysis.model.warm_up()
        return analysis

    return load
