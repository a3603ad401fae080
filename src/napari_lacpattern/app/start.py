"""Putting an `App` together."""

from __future__ import annotations

from napari_lacpattern.app.commands import (
    evidence,
    learning,
    readers,
    spot_check,
    waiting,
    worklist,
)
from napari_lacpattern.app.jobs import Run
from napari_lacpattern.app.owner import App
from napari_lacpattern.review.workspace import Workspace


def make_app(
    workspace: Workspace | None = None, *, on_owner: Run | None = None, on_worker: Run | None = None
) -> App:
    """Without `on_owner` and `on_worker`, it has threads of its own."""
    app = App(workspace, on_owner=on_owner, on_worker=on_worker)
    app.followers += [evidence.follow_uncertainty, learning.follow_corrections, spot_check.follow]
    app.followers.append(readers.follow)
    app.last_followers += [worklist.follow, waiting.follow]
    return app
