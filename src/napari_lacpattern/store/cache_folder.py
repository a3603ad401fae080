"""Keeping a workspace's cache within its size. Nothing in it is a correction or a sign-off."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Container
from pathlib import Path

from pydantic import TypeAdapter

from napari_lacpattern.errors import UserError
from napari_lacpattern.files import replacing

DEFAULT_LIMIT_GB = 20.0

_SIZES = "sizes.json"
_Notes = TypeAdapter(dict[str, tuple[int, int]])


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
        return sum(self._sizes().values())

    def trim(self, limit_gb: float | None = None) -> None:
        """Delete the least recently used. Features go first: they are nearly all of the bytes,
        and only learning needs them. The slide that was opened last keeps all that it has."""
        limit = 1e9 * (_limit_gb() if limit_gb is None else limit_gb)
        sizes = self._sizes()
        if (excess := sum(sizes.values()) - limit) <= 0:
            return
        with contextlib.suppress(OSError):  # Another process may be deleting too.
            slides = sorted(_folders_in(self.folder), key=lambda slide: slide.stat().st_mtime)
            stores: dict[str, list[str]] = {slide.name: [] for slide in slides[:-1]}
            for name in sizes:
                stores.get(name.partition("/")[0], []).append(name)
            features = [name for own in stores.values() for name in own if "/features-" in name]
            for target, names in [*((name, [name]) for name in features), *stores.items()]:
                if excess <= 0:
                    break
                excess -= sum(sizes.pop(name, 0) for name in names)
                used = (path := self.folder / target).parent.stat()
                shutil.rmtree(path, ignore_errors=True)
                os.utime(path.parent, (used.st_atime, used.st_mtime))

    def _sizes(self) -> dict[str, int]:
        """The bytes of each store, as `slide/store`. Its files are counted only if it has changed:
        each is moved in whole, by whichever process, and that changes the folder's time."""
        try:
            noted = _Notes.validate_json((self.folder / _SIZES).read_bytes())
        except (OSError, ValueError):
            noted = {}
        found = {}
        for slide in _folders_in(self.folder):
            for store in _folders_in(slide):
                with contextlib.suppress(OSError):
                    name, changed = f"{slide.name}/{store.name}", store.stat().st_mtime_ns
                    is_noted = name in noted and noted[name][0] == changed
                    found[name] = noted[name] if is_noted else (changed, _size(store))
        if found != noted:
            with contextlib.suppress(UserError), replacing(self.folder / _SIZES) as scratch:
                scratch.write_bytes(_Notes.dump_json(found))
        return {name: size for name, (_, size) in found.items()}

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


def _folders_in(folder: Path | os.DirEntry[str]) -> list[os.DirEntry[str]]:
    try:
        return [entry for entry in os.scandir(folder) if entry.is_dir()]
    except OSError:
        return []


def _size(store: os.DirEntry[str]) -> int:
    return sum(file.stat().st_size for file in os.scandir(store))
