"""`train` and `evaluate`."""

from __future__ import annotations

import dataclasses
from argparse import Namespace
from typing import get_args

from napari_lacpattern.cli.console import print_json
from napari_lacpattern.errors import UserError
from napari_lacpattern.models.model import load_model
from napari_lacpattern.models.network import VoteCount
from napari_lacpattern.progress import Progress
from napari_lacpattern.report.spot_check import validation
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.training import evaluation, recipes
from napari_lacpattern.training.fields import find_fields


def train(arguments: Namespace, workspace: Workspace, progress: Progress) -> None:
    names = {field.name for field in dataclasses.fields(recipes.Options)} & vars(arguments).keys()
    options = recipes.Options(**{name: getattr(arguments, name) for name in names})
    fields = find_fields(workspace, arguments.data, arguments.mpp)
    recipes.train(fields, arguments.out, options, progress)
    print(f"Wrote {arguments.out}")


def evaluate(arguments: Namespace, workspace: Workspace, progress: Progress) -> None:
    if not arguments.data:
        return _validate(arguments, workspace)
    if not arguments.model:
        raise UserError("to score a model on labelled data, name it with --model")
    fields = find_fields(workspace, arguments.data, arguments.mpp)
    model = load_model(arguments.model, device=arguments.device, progress=progress)
    scores = evaluation.evaluate(model, fields, progress)
    if arguments.plot:
        scores.plot(arguments.plot, arguments.force)
    return print_json(scores.as_json()) if arguments.json else print(scores.as_text())


def _validate(arguments: Namespace, workspace: Workspace) -> None:
    if arguments.plot:
        raise UserError("--plot needs a data set or a slide")
    found = validation.validate(workspace)
    if arguments.model:
        digests = {
            load_model(arguments.model, votes=votes).info.digest for votes in get_args(VoteCount)
        }
        found = [each for each in found if each.model_hash in digests]
    if not found:
        raise UserError(f"{arguments.model or workspace.folder}: {validation.NOTHING_YET}")
    if arguments.json:
        print_json({"models": [each.model_dump(mode="json") for each in found]})
    else:
        print("\n\n".join(each.as_text() for each in found))
