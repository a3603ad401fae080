"""Results that can be computed again, in zarr. Whatever is damaged counts as missing."""

from __future__ import annotations

import contextlib
import hashlib
import threading
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numcodecs import CRC32C, Zstd
from numpy.typing import NDArray

from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.files import replacing

if TYPE_CHECKING:
    import zarr

Block = tuple[int, int]

_BLOCKS_A_SIDE = 2**16  # Only an address space: blocks that are not written take no room.
_CHECKSUM, _ZSTD = CRC32C(), Zstd(level=1)


class BlockStore:
    """Equal-shaped arrays by row and column. Each is one chunk, so it is written atomically.

    Chunks go straight through the codecs: zarr's indexing costs several times as much, and it holds
    the interpreter lock meanwhile.
    """

    def __init__(self, path: Path | None, *, compress: bool = True) -> None:
        """With no path, nothing is kept."""
        self._path, self._compress = path, compress
        self._array: zarr.Array[Any] | None = None
        self._creating = threading.Lock()

    @property
    def keeps(self) -> bool:
        return self._path is not None

    @property
    def is_begun(self) -> bool:
        with contextlib.suppress(OSError):
            return self._path is not None and self._path.exists()
        return False

    def get(self, block: Block = (0, 0)) -> NDArray[Any] | None:
        """The array is not to be written to."""
        if self._path is None:
            return None
        try:
            data = _CHECKSUM.decode((self._path / _chunk_name(block)).read_bytes())
            array = self._open()
            shape: Any = array.attrs["shape"]
            data = _ZSTD.decode(data) if self._compress else data
            return np.frombuffer(data, array.dtype).reshape(shape)
        except Exception:  # Each codec has errors of its own.
            return None

    def put(self, values: NDArray[Any], block: Block = (0, 0)) -> None:
        if self._path is None:
            return
        # Not `replacing`, which waits for the disk: the checksum catches a chunk that is cut short.
        scratch = self._path / f"{uuid.uuid4().hex}.partial"
        try:
            data = np.ascontiguousarray(values, self._open_or_create(self._path, values).dtype)
            scratch.write_bytes(_CHECKSUM.encode(_ZSTD.encode(data) if self._compress else data))
            scratch.replace(self._path / _chunk_name(block))
        except OSError as error:
            with contextlib.suppress(OSError):
                scratch.unlink()
            raise UserError(f"{self._path.parent}: cannot write: {one_line(error)}") from error

    def _open(self) -> zarr.Array[Any]:
        import zarr  # It is slow to import, and a slide's first picture does not need it.

        if self._array is None:
            self._array = zarr.open_array(self._path, mode="r", zarr_format=3)
        return self._array

    def _open_or_create(self, path: Path, like: NDArray[Any]) -> zarr.Array[Any]:
        import zarr
        from zarr.codecs import Crc32cCodec, ZstdCodec

        with self._creating:
            if not (path / "zarr.json").exists():  # The cache may be deleted at any time.
                self._array = None
            try:
                return self._open()
            except (OSError, ValueError, KeyError, TypeError):
                # Written beside and moved in, so two processes that both do so do no harm.
                metadata: dict[str, Any] = {}
                zarr.create_array(
                    metadata,
                    shape=(_BLOCKS_A_SIDE, _BLOCKS_A_SIDE, like.size),
                    chunks=(1, 1, like.size),
                    dtype=like.dtype,
                    compressors=[ZstdCodec(), Crc32cCodec()] if self._compress else [Crc32cCodec()],
                    chunk_key_encoding={"name": "default", "separator": "."},
                    attributes={"shape": list(like.shape)},
                )
                with replacing(path / "zarr.json") as scratch:
                    scratch.write_bytes(metadata["zarr.json"].to_bytes())
                return self._open()


def _chunk_name(block: Block) -> str:
    return "c.{}.{}.0".format(*block)


def key_of_mask(mask: NDArray[np.bool_]) -> str:
    return hashlib.sha256(np.packbits(mask).data).hexdigest()[:16]


class SlideCache:
    """The stores of one slide at one pixel size."""

    def __init__(self, folder: Path | None = None, *, every_vote: bool = False) -> None:
        self.folder = folder
        self.every_vote = every_vote
        """Whether the votes that cannot change a label must be cast too, by whoever fills it."""

    def store(self, kind: str, key: object, *, compress: bool = True) -> BlockStore:
        return BlockStore(self.folder and self.folder / f"{kind}-{key}.zarr", compress=compress)
