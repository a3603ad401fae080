"""Training a model on the workspace's corrections, and comparing it with the one in use."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from napari_lacpattern.app.commands import models
from napari_lacpattern.app.jobs import Scope
from napari_lacpattern.app.owner import App
from napari_lacpattern.app.state import Form, Question
from napari_lacpattern.errors import UserError
from napari_lacpattern.progress import Progress
from napari_lacpattern.review.reviewed import reviewed_slides
from napari_lacpattern.training.comparison import Comparison, Plan
from napari_lacpattern.training.fields import slide_field
from napari_lacpattern.training.grades import changed_grades
from napari_lacpattern.training.recipes import CONTINUING, RECIPES, Options, downloads_for


def plan(app: App) -> None:
    app.require_saved()
    workspace, review = app.workspace, app.state.review
    synthetic = bool(review and review.slide.is_synthetic)

    def work(progress: Progress) -> tuple[Plan, list[Path], list[Path]]:
        found, lost = reviewed_slides(workspace, synthetic=synthetic, progress=progress)
        if not found:
            raise UserError("No slide has corrections yet; correct or accept some tissue first")
        fields = [slide_field(workspace, path) for path in found]
        current = review.mapper.base() if review else None
        return Plan.of(fields, current, progress=progress), found, lost

    def offer(planned: tuple[Plan, list[Path], list[Path]]) -> None:
        plan, found, lost = planned
        words, device, choices = plan.as_text(), app.loader.device, {}
        if lost:
            words += f"\nLeft out, as they cannot be opened: {', '.join(p.name for p in lost)}."
        if current := plan.current:
            for name, part in CONTINUING.items():
                options = Options(name, device=device, start=current.source)
                choices[f"Go on from {current.name}: {part}"] = options
        for name, recipe in RECIPES.items():
            choices[f"Start afresh, {name}: {recipe.summary}"] = Options(name, device=device)
        question, start = Question("Recipe", choices=choices), partial(_train, app, plan, found)
        app.set(
            form=Form("Train a model", start, words, [question], "Choose a folder…", "my model")
        )

    app.jobs.start("Finding reviewed slides", work, offer, scope=Scope.WINDOW, lane="planning")


def _train(
    app: App, plan: Plan, slides: list[Path], options: Options, folder: Path, kind: str
) -> None:
    answers = {"Use the new model": partial(models.choose, app, str(folder)), "Not now": None}

    def train(progress: Progress) -> Comparison:
        if source := downloads_for(options, plan.current):
            app.loader.require_leave(source)
        return plan.run(folder, options, progress)

    def compare(progress: Progress) -> str:
        return changed_grades(app.workspace, slides, app.loader, str(folder), progress)

    def trained(scores: Comparison) -> None:
        def finish(grades: str) -> None:
            app.say(f"{scores.as_text()}\n\n{grades}", answers)

        finish("Which grades would change is still to be worked out.")
        app.jobs.start(
            "Comparing grades", compare, finish, scope=Scope.WINDOW, lane=models.COMPARING
        )

    retry = partial(_train, app, plan, slides, options, folder, kind)
    failed = partial(app.complain, retry=retry)
    app.jobs.start("Training", train, trained, failed, scope=Scope.WINDOW)
