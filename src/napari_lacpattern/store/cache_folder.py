"""Keeping a workspace's cache within its size. Nothing in it is a correction or a sign-off."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Container
from pathlib import Path

from napari_lacpattern.errors import UserError
from napari_lacpattern.files import replacing

DEFAULT_LIMIT_GB = 20.0


class CacheFolder:
    """One folder for each slide, whose modification time is when it was last opened."""

    def __init__(self, folder: Path, kept: Path) -> None:
        """`kept` is laid out alike. What it holds outlasts the cache, and is put back on use."""
        self.folder, self._kept = folder, kept

    def use(self, key: str, mpp: float) -> Path:
        name = f"{key}-{mpp:.8g}"
        with contextlib.suppress(OSError):
            for store in (self._kept / name).glob("*"):
                if not (self.folder / name / store.name).exists():
                    _copy(store, self.folder / name / store.name)
            os.utime(self.folder / name)
        return self.folder / name

    def keep(self, keys: Container[str], store: str) -> None:
        """Keep one store of each of these slides for good."""
        for found in self.folder.glob(f"*/{store}"):
            if found.parent.name.partition("-")[0] in keys:
                _copy(found, self._kept / found.relative_to(self.folder))

    def merge(self, old: str, key: str) -> None:
        """Move what was computed under one key of a slide to its other key."""
        for folder in [*self.folder.glob(f"{old}-*"), *self._kept.glob(f"{old}-*")]:
            target = folder.with_name(key + folder.name.removeprefix(old))
            with contextlib.suppress(OSError):  # What does not move is computed again.
                shutil.copytree(folder, target, copy_function=_move_if_new, dirs_exist_ok=True)
                shutil.rmtree(folder)

    @property
    def size(self) -> int:
        return _size(self.folder)

    def trim(self, limit_gb: float | None = None) -> None:
        """Delete the least recently used. Features go first: they are nearly all of the bytes,
        and only learning needs them. The slide that was opened last keeps all that it has."""
        limit = 1e9 * (_limit_gb() if limit_gb is None else limit_gb)
        with contextlib.suppress(OSError):  # Another process may be deleting too.
            excess = self.size - limit
            older = sorted(self.folder.glob("*"), key=lambda path: path.stat().st_mtime)[:-1]
            for path in [store for slide in older for store in slide.glob("features-*")] + older:
                if excess <= 0:
                    break
                excess -= _size(path)
                used = path.parent.stat()
                shutil.rmtree(path, ignore_errors=True)
                os.utime(path.parent, (used.st_atime, used.st_mtime))

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def _copy(store: Path, target: Path) -> None:
    with contextlib.suppress(UserError), replacing(target) as scratch:  # A full disk bars nothing.
        shutil.copytree(store, scratch)


def _move_if_new(source: str, target: str) -> None:
    if not Path(target).exists():
        Path(source).replace(target)


def _limit_gb() -> float:
    text = os.environ.get("LACPATTERN_CACHE_GB")
    try:
        return float(text.replace(",", ".")) if text else DEFAULT_LIMIT_GB
    except ValueError as error:
        raise UserError(f"LACPATTERN_CACHE_GB: {text!r} is not a number") from error


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
