"""`train` and `evaluate`."""

from __future__ import annotations

import dataclasses
from argparse import Namespace

from napari_lacpattern.cli.console import print_json
from napari_lacpattern.models.model import load_model
from napari_lacpattern.progress import Progress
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
    fields = find_fields(workspace, arguments.data, arguments.mpp)
    model = load_model(arguments.model, device=arguments.device, progress=progress)
    scores = evaluation.evaluate(model, fields, progress)
    if arguments.plot:
        scores.plot(arguments.plot, arguments.force)
    if arguments.json:
        print_json(scores.as_json())
    else:
        print(scores.as_text())
