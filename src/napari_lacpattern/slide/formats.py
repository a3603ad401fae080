"""Which reader opens which file."""

from __future__ import annotations

import contextlib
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
_LARGEST_FIELD_PX = 8192


def open_reader(path: Path) -> Reader:
    if not path.is_file():
        raise UserError(
            f"{path}: {'a folder; name a file in it' if path.is_dir() else 'no such file'}"
        )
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


def is_whole_slide(path: Path) -> bool:
    """Whether to claim a file in napari. A TIFF must be one tiled colour picture, not a stack."""
    if _PICTURE in READERS.get(path.suffix.lower(), (_PICTURE,)):
        return False
    try:
        if path.suffix.lower() == ".dcm":
            import openslide

            return openslide.OpenSlide.detect_format(path) is not None
        if path.suffix.lower() in (".tif", ".tiff"):
            import tifffile

            with tifffile.TiffFile(path) as tiff:
                series = tiff.series[0]
                is_large = series.keyframe.is_tiled or max(series.shape) > _LARGEST_FIELD_PX
                is_colour = series.axes == "YXS" and series.dtype == "uint8"
                return bool(is_large and is_colour)
    except Exception:  # Whatever it is, napari's own reader may know better.
        return False
    return True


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
        sets: dict[object, Path] = {}
        for file in inside:
            sets.setdefault(_dicom_set(file) or file, file)
        found += sets.values()
    return found


def _dicom_set(path: Path) -> str | None:
    """All the files of a DICOM set open the same slide."""
    if path.suffix.lower() == ".dcm":
        with contextlib.suppress(UserError), contextlib.closing(open_reader(path)) as reader:
            return reader.fingerprint()
    return None
