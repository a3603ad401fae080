"""The slides of a workspace that have corrections."""

from __future__ import annotations

from pathlib import Path

from napari_lacpattern.errors import UserError
from napari_lacpattern.progress import Progress, silent, tracked
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace


def reviewed_slides(
    workspace: Workspace, *, synthetic: bool, progress: Progress = silent
) -> tuple[list[Path], list[Path]]:
    """Those that can be trained on, and those that no longer open. Drawn and real never mix."""
    rows = workspace.database.query(
        "SELECT DISTINCT fingerprint, path FROM slides JOIN edits ON slide = fingerprint "
        "WHERE status = 'done' AND target = 'labels' ORDER BY path"
    )
    found, lost = [], []
    for fingerprint, path in tracked(rows, "Finding reviewed slides", progress):
        try:
            with Review.open(workspace, path) as review:
                if review.slide.fingerprint != fingerprint:
                    lost.append(Path(path))
                elif review.slide.is_synthetic == synthetic and review.targets().any():
                    found.append(Path(path))
        except UserError:
            lost.append(Path(path))
    return found, lost
