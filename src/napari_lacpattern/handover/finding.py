"""Finding slides by their pixels, whatever their files are now called."""

from __future__ import annotations

import contextlib
import glob
from collections.abc import Iterable
from pathlib import Path

from napari_lacpattern.errors import UserError
from napari_lacpattern.progress import Progress, silent, tracked
from napari_lacpattern.report.case import Case
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.slide.formats import file_of, find_slides, is_slide_file, scenes_of
from napari_lacpattern.store import cases


def candidates(folder: Path, names: Iterable[str]) -> list[Path]:
    """Its slides, those with these names first. Plain pictures count if one is sought."""
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder")
    names, found = set(names), []
    with contextlib.suppress(UserError):  # It holds none.
        found = find_slides([folder.absolute()])
    for suffix in {Path(name).suffix for name in names} - {path.suffix for path in found} - {""}:
        files = folder.absolute().rglob(f"*{glob.escape(suffix)}")
        found += [x for file in sorted(files) if is_slide_file(file) for x in scenes_of(file)]
    return sorted(found, key=lambda path: path.name not in names)


def find(
    workspace: Workspace, wanted: Iterable[str], paths: list[Path], progress: Progress = silent
) -> dict[str, Path]:
    """Where slides are, by their keys or identities. It stores nothing."""
    wanted, found = set(wanted), dict[str, Path]()
    for path in tracked(paths, "Looking for slides", progress):
        if wanted <= found.keys():
            break
        with contextlib.suppress(UserError), workspace.open_slide(path, remember=False) as slide:
            for name in {slide.identity, slide.fingerprint} & wanted:
                found.setdefault(name, slide.path)
    return found


def relink(
    workspace: Workspace, folder: Path, progress: Progress = silent
) -> tuple[list[Path], list[Path]]:
    """Seek all cases' missing slides. Returns the new paths, and the old ones of the rest."""
    lost = {
        member.key: member.path
        for case in Case.all(workspace)
        for member in case.members
        if member.key != str(member.path) and member.is_lost(workspace)
    }
    paths = candidates(folder, (file_of(path).name for path in lost.values()))
    found = find(workspace, lost, paths, progress)
    move(workspace, found.values())
    return list(found.values()), [path for key, path in lost.items() if key not in found]


def move(workspace: Workspace, paths: Iterable[Path]) -> None:
    """Have all cases take these slides from here."""
    for path in paths:
        with workspace.open_slide(path) as slide:
            workspace.database.save(cases.moving(slide.fingerprint, slide.path))
