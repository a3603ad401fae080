"""MIRAX, whose tiles lie in a folder of data files, among the label and the macro."""

from __future__ import annotations

import configparser
import struct
from collections import defaultdict
from collections.abc import Iterator

from napari_lacpattern.slide.identity import Stored
from napari_lacpattern.slide.vendor import OpenSlideReader

_VERSION_BYTES = 5


class MiraxReader(OpenSlideReader):
    def samples(self) -> Iterator[bytes]:
        folder = self.path.with_suffix("")
        settings = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
        settings.read_string((folder / "Slidedat.ini").read_text("utf-8-sig", "replace"))
        index = (folder / settings["HIERARCHICAL"]["INDEXFILE"]).read_bytes()
        start = _VERSION_BYTES + len(settings["GENERAL"]["SLIDE_ID"])
        by_file = defaultdict(list)
        for _, offset, size, file in sorted(_finest_tiles(index, start)):
            by_file[file].append((offset, size))
        for file, tiles in by_file.items():
            offsets, sizes = zip(*tiles, strict=True)
            yield from Stored(
                folder / settings["DATAFILE"][f"FILE_{file}"], offsets, sizes
            ).samples()


def _finest_tiles(index: bytes, start: int) -> Iterator[tuple[int, ...]]:
    """Each tile's number, offset, size and file. The first level's list is a chain of pages."""
    (levels,) = struct.unpack_from("<i", index, start)
    (page,) = struct.unpack_from("<i", index, levels)
    seen = set()
    while page and page not in seen:
        seen.add(page)
        count, following = struct.unpack_from("<2i", index, page)
        yield from struct.iter_unpack("<4i", index[page + 8 : page + 8 + 16 * count])
        page = following
