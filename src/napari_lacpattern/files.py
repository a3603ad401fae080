"""Reading small JSON files, and writing files so that half of one never replaces a whole one."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from napari_lacpattern.errors import UserError, one_line

MAX_SETTINGS_BYTES = 10_000_000

Settings = TypeVar("Settings", bound=BaseModel)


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
            if scratch.is_file():
                with scratch.open("rb+") as written:
                    os.fsync(written.fileno())
            elif path.is_dir():
                path.rmdir()
            scratch.replace(path)
    except OSError as error:
        raise UserError(f"{path}: cannot write: {one_line(error)}") from error


def require_free_folder(path: Path) -> None:
    """Refuse, before any long work, an output folder that `replacing` would refuse after it."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise UserError(f"{path}: already exists; choose a new or an empty folder")
