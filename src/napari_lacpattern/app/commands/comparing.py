"""Two readers' agreement, where their maps of a case differ, and their consensus."""

from __future__ import annotations

import io
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from napari_lacpattern.app.commands import cases, editing, readers, worklist
from napari_lacpattern.app.commands.files import write
from napari_lacpattern.app.jobs import Scope
from napari_lacpattern.app.listing import Compared
from napari_lacpattern.app.owner import App
from napari_lacpattern.app.state import Answers, Form, Question, Similar, Visit
from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.files import write_export
from napari_lacpattern.geometry import Patch
from napari_lacpattern.progress import Progress
from napari_lacpattern.report.case import Case
from napari_lacpattern.review.workspace import MODEL, UNNAMED, Workspace
from napari_lacpattern.store import naming
from napari_lacpattern.study.agreement import Agreement, compare
from napari_lacpattern.study.readers import Difference, differences, readers_of, start_consensus

Names = tuple[str, str]


def ask_for_agreement(app: App) -> None:
    unnamed = [UNNAMED] * naming.has_unnamed_work(app.workspace.database)
    questions = _two_of(app, [*app.workspace.readers, *unnamed])
    words = "Over the cases on which both have worked, by their last signed version or draft."
    app.set(form=Form("Agreement", partial(show_agreement, app), words, questions, "Compare"))


def show_agreement(app: App, first: str, second: str) -> None:
    def work(progress: Progress) -> Compared:
        found = compare(app.workspace, first, second, progress)
        return Compared(found, Image.open(io.BytesIO(found.plot())).convert("RGB"))

    app.require_saved()
    app.jobs.start("Comparing", work, lambda found: app.set(compared=found), scope=Scope.WINDOW)


def ask_to_save_plot(app: App, agreement: Agreement) -> None:
    kinds = {"PNG": ".png", "PDF": ".pdf", "SVG": ".svg"}

    def chosen(path: Path, kind: str) -> None:
        format = kind.lower()
        write(app, path, lambda _, force: write_export(path, agreement.plot(format), force=force))

    app.set(form=Form("Save the plot", chosen, save_as="agreement", kinds=kinds))


def ask_for_differences(app: App, case_id: str) -> None:
    case = Case(app.workspace, case_id=case_id)
    then, questions = partial(find_differences, app, case_id), _two_of(app, readers_of(case))
    words = f"{case.name}: step through the places where two maps differ."
    app.set(form=Form("Compare reads", then, words, questions, "Compare"))


def find_differences(app: App, case_id: str, first: str, second: str) -> None:
    if first == second:
        raise UserError("Choose two different readers")
    app.require_saved()
    case, names = Case(app.workspace, case_id=case_id), (first, second)

    def arrive(found: list[Difference]) -> None:
        if app.case.id != case_id:
            cases.open_case(app, case)
        worklist.hide(app)
        _step(app, names, found, 0)

    search = partial(differences, case, first, second)
    app.jobs.start("Comparing", search, arrive, scope=Scope.WINDOW, lane="differences")


def begin_consensus(app: App, names: Names) -> None:
    case_id = app.case.id

    def work(own: Workspace, progress: Progress) -> str:
        return start_consensus(Case(own, case_id=case_id), *names, progress)

    def enter(name: str) -> None:
        own = app.state.reading.own_reader
        own = app.workspace.reader if own is None else own
        readers.become(app, name, Case(app.workspace, case_id=case_id))
        app.set(reading=replace(app.state.reading, own_reader=own))
        find_differences(app, case_id, *names)  # The consensus may have another pixel size.

    worklist.apart(app, "Joining the reads", work, enter)


def _two_of(app: App, names: Sequence[str]) -> list[Question]:
    if not names:
        raise UserError("There is no read to compare yet")
    own = app.workspace.reader or UNNAMED
    ordered = [*sorted(names, key=lambda name: (" + " in name, name != own)), MODEL]
    choices = {name: name for name in ordered}
    return [Question("Compare", ordered[0], choices), Question("With", ordered[1], choices)]


def _step(app: App, names: Names, found: Sequence[Difference], number: int) -> None:
    can_join = MODEL not in names and app.state.reading.own_reader is None
    joining: Answers = {"Consensus read": partial(begin_consensus, app, names)} if can_join else {}
    if not found:
        words = f"The maps of {names[0]} and {names[1]} do not differ."
        return app.say(words, {**joining, "OK": None})
    number %= len(found)
    here, review = found[number], app.state.review
    if not (review and review.slide.fingerprint == here.member.key):
        return cases.show(app, here.member, then=partial(_step, app, names, found, number))
    mask = np.zeros(review.grid.shape, bool)
    on_slide = [each for each in found if each.member.key == here.member.key]
    for each in on_slide:
        mask[each.patch.box.slices] |= each.patch.mask
    every, mm2 = Patch.trimmed(review.grid.box, mask), sum(each.mm2 for each in on_slide)
    app.set(differing=Similar(every, Label.TUMOUR, len(on_slide), mm2), shows_map=True)
    app.set(visit=Visit(here.patch.box.rect(review.grid.cell_um)))
    editing.select(app, here.patch)
    return app.say(
        f"Difference {number + 1} of {len(found)}, {here.mm2:.2g} mm². "
        f"{names[0]}: {here.first.text}. {names[1]}: {here.second.text}.",
        {
            "Previous": partial(_step, app, names, found, number - 1),
            "Next": partial(_step, app, names, found, number + 1),
            **joining,
            "Done": lambda: app.set(differing=None, selection=None),
        },
    )
