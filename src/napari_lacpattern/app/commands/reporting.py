"""Copying, exporting and signing the report."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from napari_lacpattern.app.commands import cases, worklist
from napari_lacpattern.app.commands.files import write
from napari_lacpattern.app.jobs import Scope
from napari_lacpattern.app.owner import App
from napari_lacpattern.app.state import Copied, Form, Question
from napari_lacpattern.errors import UserError
from napari_lacpattern.progress import Progress
from napari_lacpattern.report import signing, wording
from napari_lacpattern.report.document import compile_document
from napari_lacpattern.report.exports import EXPORTS, export_for, write_report
from napari_lacpattern.report.exports.text import as_findings
from napari_lacpattern.report.report import Report


def copy_text(app: App, signed: Report | None = None) -> None:
    def put() -> None:
        app.set(copied=Copied(as_findings(signed or app.state.report)))
        app.say("The findings are on the clipboard.")

    app.set(copied=Copied(""))  # Meanwhile, another case's report must not be pasted.
    _when_final(app, signed, put)


def ask_to_export(app: App, signed: Report | None = None) -> None:
    kinds = {export.title: suffix for suffix, export in EXPORTS.items()}

    def chosen(path: Path, kind: str) -> None:
        export(app, path, signed)

    app.set(form=Form("Export the report", chosen, save_as=app.case.name, kinds=kinds))


def export(app: App, path: Path, signed: Report | None = None) -> None:
    """Write a signed version or, with none, the draft."""
    kind = export_for(path)

    def start() -> None:
        case = copy.copy(app.case)

        def work(progress: Progress, force: bool) -> None:
            if signed and signed.signature:
                document = signing.signed_document(case, signed.signature.version)
            else:
                document = compile_document(case, progress, illustrated=kind.illustrated)
            progress("Exporting", 0, 0)
            write_report(document, path, force=force)

        write(app, path, work)

    _when_final(app, signed, start)


def ask_to_sign(app: App, *, unopened_too: bool = False) -> None:
    seen = app.state.report
    if unsettled := signing.obstacles(seen):
        raise UserError(f"Before signing: {unsettled[0]}")
    included = [member for member in app.case.members if member.included]
    unopened = [m for m in included if app.reviews.summary(m).measures.seen is None]
    if unopened and not unopened_too:
        names = ", ".join(member.path.name for member in unopened[:5]) + "…" * (len(unopened) > 5)
        answers = {
            "Open it": partial(cases.show, app, unopened[0]),
            "Sign anyway…": partial(ask_to_sign, app, unopened_too=True),
            "Cancel": None,
        }
        app.say(f"You have never opened {names}.", answers)
        return
    questions = [Question("Your name", app.workspace.setting(_signer(app)) or app.workspace.reader)]
    questions += [Question("Reason for the amendment")] * bool(app.state.signed)
    facts = wording.headline(seen) | wording.specimen(seen) | {"Patterns": wording.patterns(seen)}
    words = "\n".join([seen.case, "", *(f"{name}: {value}" for name, value in facts.items()), ""])
    words += f"{wording.seen(seen)}\n"
    app.set(form=Form("Sign the report", partial(sign, app, seen), words, questions, "Sign"))


def sign(app: App, seen: Report, name: str, reason: str = "") -> None:
    """Nothing is signed but what was `seen`."""
    app.require_saved()
    case = copy.copy(app.case)

    def prepare(progress: Progress) -> signing.Ready:
        return signing.prepare(case, name, reason, seen=seen, progress=progress)

    def commit(ready: signing.Ready) -> None:
        signed = ready.sign().report
        app.workspace.set_setting(_signer(app), name)
        if app.case.id != case.id:
            return app.say(f"Signed {case.name}.")
        app.case.reload()
        app.set(signed=tuple(signing.signed_reports(case)))
        next_steps = {"Export…": ask_to_export, "Copy text": copy_text}
        answers = {title: partial(then, app, signed) for title, then in next_steps.items()}
        return app.say("Signed.", answers | {"Next case": partial(worklist.next_case, app)})

    def refused(error: Exception) -> None:
        app.reviews.outdate()
        app.complain(error)

    app.jobs.start("Signing", prepare, commit, refused, scope=Scope.WINDOW, lane="signing")


def _signer(app: App) -> str:
    """The setting for the name under which this reader last signed."""
    return f"signer/{app.workspace.reader}".removesuffix("/")


def _when_final(app: App, signed: Report | None, action: Callable[[], Any]) -> None:
    """Finish the analysis first, unless the numbers do not depend on it."""
    if signed or app.case.findings.percent:
        action()
    else:
        app.analyser.finish_case(action)
