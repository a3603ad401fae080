"""Folders of tiles: one subfolder for each class, and each tile all of that class."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from napari_lacpattern.annotations.dataset import DESCRIPTION
from napari_lacpattern.classes import Label, find_class, parse_class
from napari_lacpattern.errors import UserError

_TILE_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff"}


class Tile(NamedTuple):
    path: Path
    label: Label
    subfolder: str | None
    """The folder inside the class's folder that it lies in, which names its case."""


def visible(folder: Path) -> list[Path]:
    """Without what operating systems and archives leave behind."""
    return sorted(path for path in folder.glob("[!.]*") if path.name != "__MACOSX")


def holds_tiles(folder: Path) -> bool:
    return any(find_class(path.name) and any(_pictures(path)) for path in visible(folder))


def find_tiles(folder: Path, names: dict[str, Label]) -> list[Tile]:
    """`names` gives the classes of folders whose own name is not that of a class."""
    tiles = []
    for inner in visible(folder):
        for path in _pictures(inner):
            try:
                label = names.get(inner.name) or parse_class(inner.name)
            except ValueError as error:
                advice = f'rename it, or give its class under "folders" in {DESCRIPTION}'
                raise UserError(f"{inner}: {error}; {advice}") from error
            parts = path.relative_to(inner).parts
            if label != Label.EXCLUDED:
                tiles.append(Tile(path, label, parts[0] if len(parts) > 1 else None))
    if not tiles:
        raise UserError(
            f"{folder}: expected images/ and masks/, or a folder of tiles for each class"
        )
    return tiles


def _pictures(folder: Path) -> Iterator[Path]:
    for path in visible(folder):
        if path.is_dir():
            yield from _pictures(path)
        elif path.suffix.lower() in _TILE_SUFFIXES:
            yield path
