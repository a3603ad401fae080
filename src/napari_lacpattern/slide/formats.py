"""Which reader opens which file, and which slides a path stands for."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from pkgutil import resolve_name

from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.slide.reader import Reader

MAX_FOLDER_DEPTH = 32

# By name, so that a library is imported only for a slide that needs it.
_TIFF = "tiff:TiffReader"
_OPENSLIDE = "vendor:OpenSlideReader"
_DICOM = "dicom:DicomReader"
_MIRAX = "mirax:MiraxReader"
_PICTURE = "picture:PictureReader"

READERS = {
    **dict.fromkeys([".svs", ".ndpi", ".scn", ".bif", ".tif", ".tiff", ".btf", ".tf8"], _TIFF),
    ".dcm": _DICOM,
    ".mrxs": _MIRAX,
    **dict.fromkeys([".vms", ".vmu", ".svslide"], _OPENSLIDE),
    **dict.fromkeys([".png", ".jpg", ".jpeg"], _PICTURE),
}
# A TIFF goes by the maker that OpenSlide detects. Any maker not named here needs OpenSlide.
_TIFF_MAKERS = {
    **dict.fromkeys([None, "generic-tiff", "aperio", "hamamatsu", "philips"], _TIFF),
    "leica": "leica:LeicaReader",
    "dicom": _DICOM,
}
_STITCHED = "tiff:StitchedReader"
# In a folder these count as slides, so that the user hears that they were not read.
_UNREADABLE = (".czi", ".vsi", ".isyntax", ".i2syntax", ".kfb", ".sdpc", ".qptiff", ".avs", ".mds")


def file_of(path: Path) -> Path:
    """The file that holds a slide: `a.ome.tif` for its second scene, `a.ome.tif#2`."""
    return _split(path)[0]


def scenes_of(path: Path) -> list[Path]:
    """The path of each scene in a slide's file. The first is the file's own."""
    file, count = file_of(path), 1
    if READERS.get(file.suffix.lower()) == _TIFF:
        # Whatever opens a bad file next will say what is wrong with it.
        with contextlib.suppress(UserError), contextlib.closing(open_reader(file)) as reader:
            count = reader.scenes
    return [file, *(_scene_path(file, number) for number in range(2, count + 1))]


def open_reader(path: Path) -> Reader:
    file, scene = _split(path)
    try:
        if file.is_dir():
            next(file.iterdir(), None)
            raise UserError(f"{path}: a folder; name a file in it")
        if not file.is_file():
            raise UserError(f"{path}: no such file")
        file.open("rb").close()
    except OSError as error:
        raise UserError(f"{path}: {one_line(error)}") from error
    if not (name := _reader_by_name(file)):
        raise UserError(f"{path}: not a slide format that can be read ({' '.join(READERS)})")
    if name == _TIFF:
        name = _TIFF_MAKERS.get(_maker(file), _STITCHED)
    kind: type[Reader] = resolve_name(f"{__package__}.{name}")
    try:
        reader = kind(file, scene)
    except Exception as error:  # On a damaged file these libraries raise almost anything.
        raise UserError(f"{path}: cannot be opened ({kind.name}: {one_line(error)})") from error
    if scene >= reader.scenes:
        reader.close()
        raise UserError(f"{path}: no such scene; the file has {reader.scenes}")
    return reader


def is_slide_file(path: Path) -> bool:
    return _reader_by_name(path) is not None


def is_whole_slide(path: Path) -> bool:
    """Whether to claim a file in napari. A TIFF must be a tiled colour picture, not a stack."""
    file = file_of(path)
    if READERS.get(file.suffix.lower(), _PICTURE) == _PICTURE:
        return False
    if file.suffix.lower() == ".dcm":
        return _maker(file) is not None
    if file.suffix.lower() not in (".tif", ".tiff", ".btf", ".tf8"):
        return True
    try:
        with contextlib.closing(open_reader(path)) as reader:
            return reader.is_whole_slide
    except UserError:  # Whatever it is, napari's own reader may know better.
        return False


def find_slides(paths: Iterable[Path]) -> list[Path]:
    """Every scene of every file, in subfolders too. Plain pictures count only if named."""
    found: list[Path] = []
    dicom_sets = set()
    for path in paths:
        files = list(_files_in(path, set(), 0)) if path.is_dir() else [path]
        if not files:
            raise UserError(f"{path}: no slides in this folder")
        for file in files:
            if dicom_set := _dicom_set(file):
                found += [] if dicom_set in dicom_sets else [file]
                dicom_sets.add(dicom_set)
            else:
                found += scenes_of(file) if file_of(file) == file else [file]
    return found


def _files_in(folder: Path, seen: set[Path], depth: int) -> Iterator[Path]:
    if depth > MAX_FOLDER_DEPTH:
        raise UserError(f"{folder}: more than {MAX_FOLDER_DEPTH} folders deep")
    if folder.resolve() in seen:  # A link leads back here.
        return
    seen.add(folder.resolve())
    try:
        inside = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
        folders = [path for path in inside if path.is_dir()]
    except OSError:  # It stands for the slides that it may hold, and fails as one.
        yield folder
        return
    for path in inside:
        is_slide = _reader_by_name(path) not in (None, _PICTURE)
        if (is_slide or path.suffix.lower() in _UNREADABLE) and not path.is_dir():
            yield path
    for subfolder in folders:
        yield from _files_in(subfolder, seen, depth + 1)


def _split(path: Path) -> tuple[Path, int]:
    """The file, and the scene from 0."""
    named = re.fullmatch(r"(.+\.\w+)#([1-9][0-9]{0,5})", path.name, re.DOTALL)
    if not named or os.path.lexists(path):
        return path, 0
    return path.with_name(named[1]), int(named[2]) - 1


def _scene_path(file: Path, number: int) -> Path:
    return file.with_name(f"{file.name}#{number}")


def _reader_by_name(file: Path) -> str | None:
    """Archives often name DICOM files by a number or a UID, with no suffix."""
    if re.fullmatch(r"(\.[0-9]+)?", file.suffix) and file.name != "DICOMDIR" and file.is_file():
        with contextlib.suppress(OSError), file.open("rb") as opened:
            return _DICOM if opened.read(132)[128:] == b"DICM" else None
    return READERS.get(re.sub(r"#[0-9]+$", "", file.suffix.lower()))


def _maker(file: Path) -> str | None:
    import openslide

    return openslide.OpenSlide.detect_format(file)


def _dicom_set(path: Path) -> tuple[Path, str] | None:
    if _reader_by_name(path) != _DICOM:
        return None
    from napari_lacpattern.slide.dicom import series_of

    return (path.parent.resolve(), series) if (series := series_of(path)) else None
