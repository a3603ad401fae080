"""Corrections in and out."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from napari_lacpattern.annotations.dataset import write_dataset
from napari_lacpattern.annotations.formats import FORMATS
from napari_lacpattern.annotations.labels import UnknownLabelsError
from napari_lacpattern.annotations.transfer import Import, export_annotations, read_import
from napari_lacpattern.app.jobs import Scope
from napari_lacpattern.app.owner import App
from napari_lacpattern.app.state import Form, Question
from napari_lacpattern.classes import CLASSES, Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.files import NotReplacedError
from napari_lacpattern.progress import Progress
from napari_lacpattern.review.review import Review

_MAX_TO_MAP = 20
_UNCHOSEN = "unchosen"


def write(
    app: App, path: Path, work: Callable[[Progress, bool], object], force: bool = False
) -> None:
    """Have `work` write `path`, and ask before it is told to replace somebody's file."""
    app.require_saved()

    def failed(error: Exception) -> None:
        if not isinstance(error, NotReplacedError):
            return app.complain(error)
        answers = {"Replace it": partial(write, app, path, work, True), "Keep it": None}
        return app.say(f"{path.name} may be somebody's work: {error.cause}.", answers)

    def wrote(_: object) -> None:
        app.say(f"Wrote {path}")

    app.jobs.start("Saving", lambda p: work(p, force), wrote, failed, scope=Scope.WINDOW)


def import_annotations(
    app: App, path: Path, chosen: Mapping[str, Label | None] | None = None
) -> None:
    review = app.review

    def apply(found: Import) -> None:
        found.apply(review)
        app.case.keep()
        app.is_corrected, app.last_painted = True, None
        app.set(shows_map=True)
        app.say(f"{review.slide.path.name}: {found}")

    def failed(error: Exception) -> None:
        unknown = error.labels if isinstance(error, UnknownLabelsError) else []
        if 0 < len(unknown) <= _MAX_TO_MAP and review is app.state.review:
            _ask_for_classes(app, review, path, unknown)
        else:
            app.complain(error)

    read = partial(read_import, review, path, chosen)
    app.jobs.start("Importing", lambda _: read(), apply, failed, holds=[review])


def _ask_for_classes(app: App, review: Review, path: Path, labels: list[str]) -> None:
    def chosen(*answers: Label | None) -> None:
        if _UNCHOSEN in answers:  # type: ignore[comparison-overlap]
            raise UserError(f"{path.name}: not imported; each label needs a class, or Skip")
        if review is app.state.review:
            import_annotations(app, path, dict(zip(labels, answers, strict=True)))

    choices = {"Choose…": _UNCHOSEN, **{c.title: c for c in CLASSES}, "Skip it": None}
    questions = [Question(label[:60] or "(no label)", choices=choices) for label in labels]
    words = f"{path.name} has labels that name no class. What are they?"
    app.set(form=Form("Import annotations", chosen, words, questions, "Import"))


def ask_to_export(app: App) -> None:
    review, names = app.review, {format.title: name for name, format in FORMATS.items()}

    def chosen(path: Path, kind: str) -> None:
        write(
            app, path, lambda _, force: export_annotations(review, path, names[kind], force=force)
        )

    kinds = {format.title: format.suffix for format in FORMATS.values()}
    stem = review.slide.path.stem
    app.set(form=Form("Export corrections", chosen, save_as=stem, kinds=kinds))


def ask_to_save_for_training(app: App) -> None:
    members = [member for member in app.case.members if member.included]

    def chosen(folder: Path, kind: str) -> None:
        reviews = (member.open(app.workspace) for member in members)
        write(app, folder, lambda progress, _: write_dataset(folder, reviews, progress=progress))

    app.set(form=Form("Save for training", chosen, save_as="training data"))
