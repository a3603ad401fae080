"""Reading small JSON files, and writing files so that nobody's work is lost."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from platformdirs import user_cache_path
from pydantic import AfterValidator, BaseModel

from napari_lacpattern.errors import UserError, one_line

MAX_SETTINGS_BYTES = 10_000_000

_SCRATCH = ".partial-lacpattern-"

Settings = TypeVar("Settings", bound=BaseModel)


class NotReplacedError(UserError):
    """An export would replace somebody's work. Ask, and then export again with `force=True`."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path}: not replaced, as {self.cause}; choose another name, or use --force"


def machine_cache() -> Path:
    """Where things that belong to no workspace, and can be made again, are kept."""
    return Path(os.environ.get("LACPATTERN_CACHE") or user_cache_path("napari-lacpattern"))


def readable_up_to(newest: int) -> AfterValidator:
    """For the field that holds a file's format version."""

    def check(version: int) -> int:
        if version > newest:
            raise ValueError("made by a newer napari-lacpattern; upgrade to use it")
        return version

    return AfterValidator(check)


def read_settings(path: Path, schema: type[Settings]) -> Settings:
    """Read a JSON file that people may edit, such as a model's card."""
    try:
        if path.stat().st_size > MAX_SETTINGS_BYTES:
            raise UserError(f"{path}: larger than {MAX_SETTINGS_BYTES // 10**6} MB")
        return schema.model_validate(json.loads(path.read_bytes()))
    except (OSError, ValueError, RecursionError) as error:
        raise UserError(f"{path}: {one_line(error)}") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write a file or a folder to. It becomes `path` on success.

    A folder can only take the place of an empty one, so a wrong path costs nobody their files.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(path.parent) as folder:
            scratch = Path(folder, path.absolute().name)
            yield scratch
            for file in filter(Path.is_file, [scratch, *scratch.rglob("*")]):
                with file.open("rb+") as written:
                    os.fsync(written.fileno())
            if scratch.is_dir() and path.is_dir():
                path.rmdir()
            scratch.replace(path)
    except OSError as error:
        raise UserError(f"{path}: cannot write: {one_line(error)}") from error


def require_free_folder(path: Path) -> None:
    """Refuse, before any long work, an output folder that `replacing` would refuse after it."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise UserError(f"{path}: already exists; choose a new or an empty folder")


def write_export(path: Path, data: bytes, *, force: bool = False) -> None:
    """Write a file for the user, and keep a receipt by which the next export knows it as ours."""
    with replacing(path) as scratch:
        scratch.write_bytes(data)
        require_replaceable(path, force=force)
        receipt = _receipts(path) / _checksum(scratch)
        # Before the move, so that whichever file a kill leaves has its receipt. Where none can be
        # kept, the next export only has to ask.
        with suppress(OSError):
            receipt.parent.mkdir(parents=True, exist_ok=True)
            receipt.touch()
    with suppress(OSError):
        for older in set(receipt.parent.iterdir()) - {receipt}:
            older.unlink()


def require_replaceable(path: Path, *, force: bool = False) -> None:
    """Refuse, before any long work, a file that `write_export` would refuse after it."""
    try:
        if force or not path.exists():
            return
        if not path.is_file():
            raise UserError(f"{path}: cannot write: it is not a file")
        if not path.stat().st_size:
            return
        if not (receipts := _receipts(path)).is_dir():
            raise NotReplacedError(path, "it is not known as an earlier export")
        if not (receipts / _checksum(path)).exists():
            raise NotReplacedError(path, "it has changed since it was exported")
    except OSError as error:
        raise UserError(f"{path}: cannot write: {one_line(error)}") from error


def _receipts(path: Path) -> Path:
    """Not beside the file, where they would be litter. They hold no name."""
    return machine_cache() / "exports" / hashlib.sha256(os.fsencode(path.resolve())).hexdigest()


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A temporary folder which, if we are killed, the next one in `parent` clears away.

    While it is in use, the file beside it is locked. The system unlocks that as a process ends.
    """
    from filelock import FileLock

    _remove_abandoned(parent)
    folder = parent / f"{_SCRATCH}{uuid.uuid4().hex[:12]}"
    lock = FileLock(lock_file := folder.with_suffix(".lock"))
    with suppress(OSError):  # On a share that has no locks, no sweep can take this one either.
        lock.acquire()
    try:
        folder.mkdir(mode=0o700)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()
        _drop_lock(lock_file)


def _remove_abandoned(parent: Path) -> None:
    from filelock import FileLock

    for lock_file in parent.glob(f"{_SCRATCH}*.lock"):
        with suppress(OSError):  # It is in use, or is another user's.
            with FileLock(lock_file, timeout=0):
                shutil.rmtree(lock_file.with_suffix(""), ignore_errors=True)
            _drop_lock(lock_file)
    # Version 0.1 took no lock, so its data sets are known by their layout.
    for origins in list(parent.glob(".partial-????????/*/origins")):
        shutil.rmtree(origins.parents[1], ignore_errors=True)


def _drop_lock(lock_file: Path) -> None:
    """It stays for as long as its folder does, so that a later sweep finds what is left."""
    with suppress(OSError):
        if not lock_file.with_suffix("").exists():
            lock_file.unlink()
