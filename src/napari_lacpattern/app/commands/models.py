"""Choosing a case's model, and having it finish the case."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from napari_lacpattern.app.analyser import CHOOSING, LOADING, WHOLE
from napari_lacpattern.app.choice import LAST_CHOSEN, NO_MODEL, model_for
from napari_lacpattern.app.owner import App
from napari_lacpattern.errors import UserError
from napari_lacpattern.models.fetching.hub import NotServedError
from napari_lacpattern.models.model import Model, ModelInfo
from napari_lacpattern.progress import Progress
from napari_lacpattern.report.case import Member
from napari_lacpattern.review.history import History
from napari_lacpattern.review.mapper import TooCoarseError

COMPARING = "comparing"


def use_device(app: App, device: str) -> None:
    app.loader.device = device


def choose(app: App, source: str) -> None:
    """Map the case's slides with a model, `DEMO_MODEL` or `NO_MODEL`. Corrections stay."""
    review = app.review
    if source != NO_MODEL and any(map(app.workspace.is_model_hidden, app.case.keys)):
        raise UserError("This read is blind to the model until it is signed")
    app.loader.allow(source)

    def load(progress: Progress) -> Model | None:
        if model := model_for(app.loader, source, progress=progress):
            progress("Preparing the model", 0, 0)
            model.warm_up()
        return model

    def loaded(model: Model | None) -> None:
        try:
            if model:
                review.mapper.require_fitting(model)
        except TooCoarseError as error:
            words = str(error).partition("; ")[0] + ". Its map would not be worth much."
            app.say(words, {"Map it anyway": partial(_ask, app, model, True), "Cancel": None})
        else:
            _ask(app, model, False)

    def failed(error: Exception) -> None:
        if isinstance(error, NotServedError):
            words = f"{error.source} could not be downloaded ({error.cause})."
            app.say(words, {"Teach a model instead": partial(choose, app, NO_MODEL), "OK": None})
        else:
            app.complain(error, partial(choose, app, source))

    app.jobs.cancel_lane(LOADING)
    app.jobs.cancel_lane(COMPARING)
    app.jobs.start("Loading the model", load, loaded, failed, lane=CHOOSING, holds=[review])


def _ask(app: App, model: Model | None, coarse: bool) -> None:
    """Where more than the map on screen would be lost, say what and ask."""
    digest = model.info.digest if model else None
    members = [member for member in app.case.members if _suits(app, member, model, coarse)]
    before = {member.key: app.workspace.model_of(member.key) for member in members}
    losses = []
    for member in members:
        old = before[member.key]
        is_shown = app.state.member and app.state.member.key == member.key
        if (old.digest if old else None) != digest:
            if _has_learned(app, member, old):
                losses.append(f"{member.path.name} loses what it learned")
            elif old and not is_shown:
                losses.append(f"{member.path.name} loses its map by {old.name}")
    switch = partial(_switch, app, model, before)
    if losses:
        shown = "; ".join(losses[:6]) + f"; and {len(losses) - 6} more" * (len(losses) > 6)
        words = f"With {model.name if model else 'no model'}, {shown}. Corrections stay."
        app.say(words, {"Change the model": switch, "Cancel": None})
    else:
        switch()


def _has_learned(app: App, member: Member, base: ModelInfo | None) -> bool:
    edits = History(app.workspace.database, member.key).edits
    return any(e.target == "model" and e.details["base"] == (base and base.digest) for e in edits)


def _suits(app: App, member: Member, model: Model | None, coarse: bool) -> bool:
    measures = app.reviews.summary(member).measures
    if model is None or measures.mpp is None:
        return True
    is_sharp = coarse or measures.mpp <= model.coarsest_mpp
    return is_sharp and (measures.synthetic or not model.drawn_slides_only)


def _switch(app: App, model: Model | None, before: Mapping[str, ModelInfo | None]) -> None:
    info, last = model.info if model else None, app.workspace.setting(LAST_CHOSEN)
    had_maps = any(each.measures.model for each in app.state.summaries)
    _assign(app, dict.fromkeys(before, info), model)
    if not (info and info.synthetic):  # It must not meet a real slide unasked.
        app.workspace.set_setting(LAST_CHOSEN, info.source if info else NO_MODEL)

    def undo() -> None:
        _assign(app, before, None)
        app.workspace.set_setting(LAST_CHOSEN, last or NO_MODEL)

    app.set(message=None)
    if had_maps and set(before.values()) != {info}:
        name = info.name if info else "no model"
        app.say(f"The case is now mapped with {name}.", {"Keep": None, "Undo": undo})


def _assign(app: App, infos: Mapping[str, ModelInfo | None], model: Model | None) -> None:
    """What is under way for the old model would be applied to the wrong one."""
    app.jobs.cancel(*(job for job in app.jobs.running if job.holds and job.lane))
    for key, info in infos.items():
        if review := app.reviews.open.get(key):
            review.mapper.return_to(info, model)
        else:
            app.workspace.set_model(key, info)
        app.reviews.outdate(key)
    app.jobs.cancel_lane(WHOLE)
    app.set(similar=None)
    app.analyser.try_again()


def analyse_all(app: App) -> None:
    def explain() -> None:
        slides = [slide for slide in app.state.report.slides if slide.included]
        if names := [s.name for s in slides if s.not_analysed_mm2 and not s.model]:
            app.say(f"No model maps {', '.join(names)}. Choose one for the case, or teach one.")

    app.analyser.finish_case(explain)
