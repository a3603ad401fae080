"""Annotation files that are compressed with gzip or zip, as QuPath offers."""

from __future__ import annotations

import gzip
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from napari_lacpattern.errors import one_line

SUFFIXES = frozenset({".gz", ".zip"})

_DAMAGED = (EOFError, RuntimeError, zlib.error, zipfile.BadZipFile)


def read_unpacked(path: Path, max_bytes: int) -> bytes:
    """The start of a file's content, packed or not. No more than this is ever unpacked."""
    with path.open("rb") as file:
        start = file.read(4)
        file.seek(0)
        try:
            if start.startswith(b"\x1f\x8b"):
                with gzip.open(file) as content:
                    return content.read(max_bytes)
            if start == b"PK\x03\x04":
                with zipfile.ZipFile(file) as archive, archive.open(_only_file(archive)) as member:
                    return member.read(max_bytes)
        except _DAMAGED as error:
            raise ValueError(f"cannot be unpacked: {one_line(error)}") from error
        return file.read(max_bytes)


def _only_file(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    """Several would be several slides' outlines. macOS adds hidden files of its own."""
    files = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not PurePosixPath(member.filename).name.startswith(".")
    ]
    if len(files) != 1:
        raise ValueError(f"it holds {len(files)} files; unpack it, and import this slide's")
    # Python unpacks the other methods in pieces of any size, which no limit could bound.
    if files[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("it is packed by another method than deflate; unpack it first")
    return files[0]
