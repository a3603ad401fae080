"""The slides of a workspace that have corrections."""

from __future__ import annotations

from pathlib import Path

from napari_lacpattern.errors import UserError
from napari_lacpattern.progress import Progress, silent, tracked
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.store import slides


def reviewed_slides(
    workspace: Workspace, *, synthetic: bool, progress: Progress = silent
) -> tuple[list[Path], list[Path]]:
    """Those that can be trained on, and those that no longer open. Drawn and real never mix."""
    records = slides.with_corrections(workspace.database)
    found: dict[str, Path] = {}
    lost = []
    for key, path, *_ in tracked(records, "Finding reviewed slides", progress):
        try:
            with Review.open(workspace, path) as review:
                if review.slide.fingerprint != workspace.key_of(key):
                    lost.append(path)
                elif review.slide.is_synthetic == synthetic and review.targets().any():
                    found.setdefault(review.slide.fingerprint, path)
        except UserError:
            lost.append(path)
    return list(found.values()), lost
