"""Fetching ANORAK's checkpoint from its authors' record on Zenodo."""

from __future__ import annotations

import tempfile
import textwrap
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from urllib.parse import quote

from pydantic import AliasChoices, BaseModel, Field, StringConstraints

from napari_lacpattern.downloads import download
from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.files import machine_cache
from napari_lacpattern.models.fetching import anorak_file
from napari_lacpattern.progress import Progress

ANORAK = "anorak"
SITE = "https://zenodo.org"
RECORD = 15272883

_NAME_IN_ITS_CODE = "AIgrading_anorak.h5"


class RecordError(UserError):
    def __init__(self, cause: str) -> None:
        super().__init__(cause)

    def __str__(self) -> str:
        return (
            f"{ANORAK}: {self.args[0]}. Download its .h5 file from {SITE}/records/{RECORD} in a "
            "browser, and choose that file as the model"
        )


class _File(BaseModel):
    """Zenodo has had two spellings of each field."""

    name: str = Field(validation_alias=AliasChoices("key", "filename"))
    size: int = Field(validation_alias=AliasChoices("size", "filesize"), ge=0)
    checksum: Annotated[str, StringConstraints(pattern=r"^(md5:)?[0-9a-f]{32}$")]


class _Record(BaseModel):
    metadata: dict[str, Any] = {}
    files: list[_File] = []


class Offer(NamedTuple):
    """What would be downloaded."""

    name: str
    size: int
    checksum: str
    licence: str | None

    def __str__(self) -> str:
        terms = f"under the licence {self.licence}" if self.licence else "which states no licence"
        return (
            f"ANORAK's checkpoint is {self.name}, {self.size / 1e6:.1f} MB, from Zenodo's record "
            f"{RECORD}, {terms}."
        )


def folder() -> Path:
    return machine_cache() / "models" / ANORAK


def is_on_disk() -> bool:
    return anorak_file.is_converted(folder())


def read_offer() -> Offer:
    import requests

    try:
        response = requests.get(f"{SITE}/api/records/{RECORD}", timeout=15)
        response.raise_for_status()
        record = _Record.model_validate_json(response.content)
    except OSError as error:
        raise RecordError(f"Zenodo could not be reached ({_brief(error)})") from error
    except ValueError as error:
        raise RecordError(f"Zenodo's record is not as expected ({_brief(error)})") from error
    files = [file for file in record.files if file.name.lower().endswith(anorak_file.SUFFIXES)]
    files = [file for file in files if file.name == _NAME_IN_ITS_CODE] or files
    if len(files) != 1:
        raise RecordError(f"Zenodo's record lists {len(files)} checkpoints, not one")
    if (file := files[0]).size > anorak_file.MAX_BYTES:
        raise RecordError(f"Zenodo's checkpoint is {file.size / 1e9:.1f} GB, far too large")
    licence = record.metadata.get("license")
    licence = licence.get("id") if isinstance(licence, dict) else licence
    checksum = f"md5:{file.checksum.removeprefix('md5:')}"
    return Offer(file.name, file.size, checksum, str(licence) if licence else None)


def fetch(offer: Offer, progress: Progress) -> None:
    url = f"{SITE}/api/records/{RECORD}/files/{quote(offer.name, safe='')}/content"
    with tempfile.TemporaryDirectory() as scratch:
        try:
            file = download(url, offer.checksum, offer.size, Path(scratch, "anorak.h5"), progress)
        except (OSError, ValueError) as error:
            raise RecordError(f"the download failed ({_brief(error)})") from error
        try:
            anorak_file.convert(file, folder(), "ANORAK", str(offer))
        except UserError as error:
            raise RecordError(str(error).replace(str(file), offer.name)) from error


def _brief(error: Exception) -> str:
    return textwrap.shorten(one_line(error), 80, placeholder="…")
