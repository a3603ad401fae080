"""Which reader opens which file."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from pkgutil import resolve_name

from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.slide.reader import Reader

# By name, so that a library is imported only for a slide that needs it.
_TIFF = "napari_lacpattern.slide.tiff:TiffReader"
_OPENSLIDE = "napari_lacpattern.slide.vendor:OpenSlideReader"
_PICTURE = "napari_lacpattern.slide.picture:PictureReader"

# OpenSlide comes second for TIFF because it copes with descriptions on which tiffslide raises.
READERS = {
    **dict.fromkeys([".svs", ".ndpi", ".scn", ".tif", ".tiff"], (_TIFF, _OPENSLIDE)),
    **dict.fromkeys([".mrxs", ".dcm", ".bif", ".vms", ".vmu", ".svslide"], (_OPENSLIDE,)),
    **dict.fromkeys([".png", ".jpg", ".jpeg"], (_PICTURE,)),
}


def open_reader(path: Path) -> Reader:
    if not path.is_file():
        raise UserError(f"{path}: {'a folder, not a slide' if path.is_dir() else 'no such file'}")
    if path.suffix.lower() not in READERS:
        raise UserError(f"{path}: not a slide format that can be read ({' '.join(READERS)})")
    causes = []
    for name in READERS[path.suffix.lower()]:
        reader: type[Reader] = resolve_name(name)
        try:
            return reader(path)
        except Exception as error:  # On a damaged file these libraries raise almost anything.
            causes.append(f"{reader.name}: {one_line(error)}")
    raise UserError(f"{path}: cannot be opened ({'; '.join(causes)})")


def find_slides(paths: Iterable[Path]) -> list[Path]:
    """Replace each folder by the whole-slide files in it. Plain pictures count only if named."""
    found: list[Path] = []
    for path in paths:
        if not path.is_dir():
            found.append(path)
            continue
        inside = [
            file
            for file in sorted(path.iterdir())
            if _PICTURE not in READERS.get(file.suffix.lower(), (_PICTURE,))
            and not file.name.startswith(".")
        ]
        if not inside:
            raise UserError(f"{path}: no slides in this folder")
        found += inside
    return found
