"""Finding a model's files, in a folder or on Hugging Face."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from pathlib import Path

from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.models.built_in import BUILT_IN_ENCODER, built_in_folder

DEFAULT_MODEL = "kaczmarj/lung-tumor-resnet34.tcga-luad"
# TorchScript is code, so the model that nobody chose by name is held to a known revision.
_PINNED = {DEFAULT_MODEL: "042155b186e06f487f0834bc3cd0971824dbe681"}
_DOWNLOADED = ["*.json", "*.safetensors", "torchscript_model.pt", "base/*"]


class NotServedError(UserError):
    """The model is not on disk, and the hub did not give it."""

    def __init__(self, source: str, cause: str) -> None:
        super().__init__(source, cause)
        self.source, self.cause = source, cause

    def __str__(self) -> str:
        return (
            f"{self.source}: Hugging Face did not serve this model ({self.cause}). "
            "Use a model folder, or teach a model by painting examples in the window"
        )


def model_folder(source: str, layouts: Sequence[Sequence[str]]) -> Path:
    """The folder of `source`, holding all files of one layout. If on disk, nothing is asked."""

    def is_whole(folder: Path) -> bool:
        return any(all((folder / name).is_file() for name in files) for files in layouts)

    if source == BUILT_IN_ENCODER:
        return built_in_folder()
    folder = Path(source).expanduser()
    if _is_hub_id(source):
        folder = _snapshot(source, offline=True) or folder
        if not is_whole(folder):
            folder = _snapshot(source, offline=False) or folder
    elif folder.is_file():
        folder = folder.parent
    if not folder.is_dir():
        raise UserError(f"{source}: no such model folder")
    if not is_whole(folder):
        expected = ", or ".join(" and ".join(files) for files in layouts)
        raise UserError(f"{source}: not a model; expected {expected}")
    return folder.absolute()


def is_on_disk(source: str) -> bool:
    """Whether a model or an encoder can be opened with no download. It asks no network."""
    if source == BUILT_IN_ENCODER:
        return True
    if not _is_hub_id(source):
        return Path(source).expanduser().exists()
    folder = _snapshot(source, offline=True)
    return bool(folder and any(folder.glob("*.json")) and _has_weights(folder))


def _has_weights(folder: Path) -> bool:
    return any(folder.glob("*.safetensors")) or (folder / "torchscript_model.pt").is_file()


def _is_hub_id(source: str) -> bool:
    """A mistyped path under an existing folder is not sent anywhere."""
    looks_like_one = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source)
    return source in _PINNED or bool(looks_like_one and not Path(source).parent.is_dir())


def _snapshot(source: str, *, offline: bool) -> Path | None:
    from huggingface_hub import constants, model_info, snapshot_download

    constants.HF_HUB_DISABLE_TELEMETRY = True  # Another plugin may have imported it before us.
    try:
        if not offline:  # This asks once. With no network, a download retries for half a minute.
            model_info(source, timeout=constants.HF_HUB_ETAG_TIMEOUT)
        return Path(
            snapshot_download(
                source,
                revision=_PINNED.get(source),
                allow_patterns=_DOWNLOADED,
                local_files_only=offline,
            )
        )
    except Exception as error:  # Its own errors, and those of the HTTP library of the day.
        if offline:
            return None
        cause = textwrap.shorten(one_line(error), 60, placeholder="…")
        raise NotServedError(source, cause) from error
