"""Sending a case, taking one in, and finding slides that have moved."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from napari_lacpattern.app.commands import cases, comparing, readers, worklist
from napari_lacpattern.app.commands.files import write
from napari_lacpattern.app.jobs import Scope
from napari_lacpattern.app.owner import App
from napari_lacpattern.app.state import Form
from napari_lacpattern.handover import finding, packing, unpacking
from napari_lacpattern.progress import Progress
from napari_lacpattern.report.case import Case
from napari_lacpattern.review.workspace import UNNAMED, Workspace
from napari_lacpattern.study.readers import blindness, readers_of
from napari_lacpattern.study.worklist import note


def ask_to_pack(app: App, case_id: str) -> None:
    case = Case(app.workspace, case_id=case_id)
    if not app.workspace.reader and UNNAMED in readers_of(case):
        why = "With no name, your read would mix with the receiver's."
        return readers.ask_name(app, why, partial(ask_to_pack, app, case_id))

    def chosen(path: Path, kind: str) -> None:
        pack(app, case_id, path)

    return app.set(form=Form("Pack the case", chosen, save_as=case.name, kinds={"Case": ".zip"}))


def pack(app: App, case_id: str, path: Path) -> None:
    app.save_looking()
    reader = app.workspace.reader

    def work(progress: Progress, force: bool) -> None:
        with app.workspace.as_reader(reader) as own:
            packing.pack(Case(own, case_id=case_id), path, force=force, progress=progress)

    write(app, path, work)


def take(app: App, paths: Sequence[Path]) -> None:
    """What was dropped on the worklist: packs, a folder of cases, or the slides of one."""

    def sort(progress: Progress) -> tuple[list[Path], bool]:
        return list(filter(unpacking.is_pack, paths)), len(paths) == 1 and paths[0].is_dir()

    def act(found: tuple[list[Path], bool]) -> None:
        packs, is_folder = found
        for file in packs:
            unpack(app, file)
        if is_folder:
            worklist.propose(app, paths[0])
        elif not packs:
            cases.open_slides(app, paths)

    app.jobs.start("", sort, act, scope=Scope.WINDOW)


def unpack(app: App, file: Path, folder: Path | None = None) -> None:
    """The case is not opened, as the user may want to read it blind."""

    def work(own: Workspace, progress: Progress) -> tuple[str, list[str], bool]:
        found = unpacking.unpack(own, file, folder, progress)
        note(found.case, found.case.report())
        return found.case.id, found.notes, found.lacks_slides

    def arrive(found: tuple[str, list[str], bool]) -> None:
        case_id, notes, lacks_slides = found
        case = Case(app.workspace, case_id=case_id)
        if app.case.id == case_id:  # Its maps may have grown too.
            cases.open_case(app, case, app.state.member)
            worklist.show(app)
        if lacks_slides:
            title, again = "Where are its slides?", partial(unpack, app, file)
            ask = partial(worklist.ask_for_folder, app, title, again)
            words = f"{case.name} is unpacked, but not all of its slides were found."
            return app.say(words, {"Find the slides…": ask, "Not now": None})
        names = readers_of(case)
        answers: dict[str, Callable[[], Any]] = {"Open": partial(cases.open_case, app, case)}
        if (app.workspace.reader or UNNAMED) not in names:
            answers["Read blind…"] = partial(readers.ask_to_read_blind, app, case_id)
        if names and not blindness(case):
            answers["Compare…"] = partial(comparing.ask_for_differences, app, case_id)
        words = f"{case.name} is unpacked. It has been read by {', '.join(names) or 'nobody yet'}."
        return app.say(" ".join([words, *(f"{each}." for each in notes[:4])]), answers)

    worklist.show(app)
    worklist.apart(app, "Unpacking", work, arrive)


def relink(app: App, folder: Path) -> None:
    def work(own: Workspace, progress: Progress) -> tuple[list[Path], list[Path]]:
        found, lost = finding.relink(own, folder, progress)
        for case in Case.all(own):
            if {*found} & {member.path for member in case.members}:
                note(case, case.report())
        return found, lost

    def done(result: tuple[list[Path], list[Path]]) -> None:
        found, lost = result
        if found and app.state.member and app.state.review is None:
            cases.show(app, next(m for m in app.case.members if m.key == app.state.member.key))
        app.backlog.tried.clear()
        names = ", ".join(path.name for path in lost[:5]) + "…" * (len(lost) > 5)
        words = f"Found {len(found)} of {len(found) + len(lost)} missing slides."
        app.say(words + f" Not found: {names}" * bool(lost), {"OK": None})

    worklist.apart(app, "Looking for slides", work, done)
