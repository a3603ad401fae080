"""The slides that a command is given."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.slide.formats import file_of, find_slides


def named_slides(workspace: Workspace, paths: Iterable[Path], mpp: str | None) -> list[Path]:
    """One slide that lacks a pixel size must not cost the others theirs."""
    slides = find_slides(paths)
    workspace.give_pixel_size(slides, mpp, overrule=len(set(map(file_of, slides))) == 1)
    return slides
