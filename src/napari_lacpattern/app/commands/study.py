"""A whole study, from its sheet to its table."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from napari_lacpattern.app.choice import LAST_CHOSEN
from napari_lacpattern.app.commands import worklist
from napari_lacpattern.app.commands.waiting import STUDY
from napari_lacpattern.app.jobs import Scope
from napari_lacpattern.app.owner import App
from napari_lacpattern.app.state import Form, Question
from napari_lacpattern.app.study import run_study
from napari_lacpattern.errors import UserError, legible
from napari_lacpattern.files import NotReplacedError, require_replaceable, write_export
from napari_lacpattern.models.fetching.hub import DEFAULT_MODEL
from napari_lacpattern.models.fetching.zenodo import ANORAK
from napari_lacpattern.progress import Progress
from napari_lacpattern.report.exports.table import csv_bytes
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.study.sheet import Listed, read_sheet

_MODELS = {"ANORAK": ANORAK, "Stony Brook's": DEFAULT_MODEL, "A model folder…": None}


def plan(app: App, sheet: Path) -> None:
    def ask(listed: list[Listed]) -> None:
        def chosen(source: str | None, out: Path, kind: str) -> None:
            if source:
                return run(app, sheet, listed, source, out)
            return worklist.ask_for_folder(app, "Model folder", lambda f: chosen(str(f), out, kind))

        last = app.workspace.setting(LAST_CHOSEN)
        choices = dict(_MODELS)
        if last and last not in choices.values():
            choices = {legible(Path(last).name): last} | choices
        usual = next((title for title, source in choices.items() if last and source == last), "")
        slides = sum(len(each.slides) for each in listed)
        words = (
            f"{legible(sheet.name)} lists {len(listed)} cases, with {slides} slides. The model "
            "maps them all, except that a case on which you have begun keeps its own."
        )
        questions, stem = [Question("Model", usual, choices)], f"{sheet.stem} results"
        app.set(form=Form("Study", chosen, words, questions, "Run…", stem, {"Table": ".csv"}))

    app.jobs.start("Reading the sheet", lambda _: read_sheet(sheet), ask, scope=Scope.WINDOW)


def run(
    app: App, sheet: Path, listed: list[Listed], source: str, out: Path, force: bool = False
) -> None:
    if app.jobs.is_busy(STUDY):
        raise UserError("Another study is running; wait for it, or cancel it")
    options = {"device": app.loader.device, "may_download": app.loader.may_download}

    def work(own: Workspace, progress: Progress) -> list[dict[str, object]]:
        if out.exists() and out.samefile(sheet):
            raise UserError(f"{out}: the table would replace the sheet")
        require_replaceable(out, force=force)
        model = app.loader.model(source, progress=progress)
        rows = list(run_study(own, listed, model, progress=progress, **options))
        write_export(out, csv_bytes(rows), force=force)
        return rows

    def done(rows: list[dict[str, object]]) -> None:
        failed = sum(bool(row["problem"]) for row in rows)
        words = f" {failed} could not be mapped; the column 'problem' says why." * bool(failed)
        app.say(f"Wrote {len(rows)} cases to {out}.{words}", {"OK": None})

    def failed(error: Exception) -> None:
        again = partial(run, app, sheet, listed, source, out)
        if not isinstance(error, NotReplacedError):
            return app.complain(error, partial(again, force))
        answers = {"Replace it": partial(again, True), "Keep it": None}
        return app.say(f"{out.name} may be somebody's work: {error.cause}.", answers)

    worklist.apart(app, "Study", work, done, failed, STUDY)
