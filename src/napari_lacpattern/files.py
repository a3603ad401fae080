"""Reading small JSON files, and writing files so that half of one never replaces a whole one."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from platformdirs import user_cache_path
from pydantic import AfterValidator, BaseModel

from napari_lacpattern.errors import UserError, one_line

MAX_SETTINGS_BYTES = 10_000_000

Settings = TypeVar("Settings", bound=BaseModel)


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
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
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
