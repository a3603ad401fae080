"""SQLite does not notice damage inside a value, so edits and signed reports have checksums.

A row has none if format 1 wrote it after the migration, from a window that was still open.
"""

from __future__ import annotations

import json
import zlib

from safetensors import SafetensorError, deserialize

INSERT = "INSERT OR REPLACE INTO checksums VALUES (?, ?)"


def checksum(*values: object) -> int:
    crc = 0
    for value in values:
        crc = zlib.crc32(value if isinstance(value, bytes) else str(value).encode(), crc)
    return crc


def edit_decodes(target: str, details: str, data: bytes) -> bool:
    """All that can be checked of an edit of format 1."""
    try:
        fields = json.loads(details)
        if target == "model":
            return set(fields) == {"base", "encoder", "lattice"} and bool(deserialize(data))
        if target not in ("labels", "tissue") or set(fields) != {"box", "cell_px"}:
            return False
        top, left, bottom, right = fields["box"]
        return bool(len(zlib.decompress(data)) == (bottom - top) * (right - left))
    except (zlib.error, SafetensorError, ValueError, TypeError):
        return False


def sign_off_item(case_id: str, version: int) -> str:
    return f"{case_id}/{version}"
