"""Finding a model's files, in a folder or on Hugging Face."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.files import replacing
from napari_lacpattern.models.fetching.built_in import BUILT_IN_ENCODER, built_in_folder

DEFAULT_MODEL = "kaczmarj/lung-tumor-resnet34.tcga-luad"
# TorchScript is code, so the model that nobody chose by name is held to a known revision.
_PINNED = {DEFAULT_MODEL: "042155b186e06f487f0834bc3cd0971824dbe681"}
# In the hub's cache, the name that we give to a `main` that has stood in for a missing revision.
_ACCEPTED = "accepted-by-lacpattern"
PICKLED = "pytorch_model.bin"
_DOWNLOADED = ["*.json", "*.safetensors", "torchscript_model.pt", "base/*"]
_WEIGHTS = ["*.safetensors", "torchscript_model.pt", PICKLED]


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
    if is_hub_id(source):
        folder = _cached(source) or folder
        if not is_whole(folder):
            folder = _download(source, _DOWNLOADED)
        if not is_whole(folder) and any(PICKLED in files for files in layouts):
            folder = _download(source, [PICKLED])  # Only now, as many have both kinds of file.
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
    if not is_hub_id(source):
        return Path(source).expanduser().exists()
    folder = _cached(source)
    return bool(folder and all(_holds(folder, names) for names in (["*.json"], _WEIGHTS)))


def _holds(folder: Path, patterns: Sequence[str]) -> bool:
    return any(path.is_file() for pattern in patterns for path in folder.glob(pattern))


def is_hub_id(source: str) -> bool:
    """A mistyped path under an existing folder is not sent anywhere."""
    looks_like_one = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source)
    return source in _PINNED or bool(looks_like_one and not Path(source).parent.is_dir())


def _library() -> Any:
    import huggingface_hub.constants
    import huggingface_hub.errors

    settings = huggingface_hub.constants
    # Another plugin may have imported it before we had set the environment.
    settings.HF_HUB_DISABLE_TELEMETRY = True
    # Sites with a slow mirror set this to years, on which its HTTP library overflows.
    settings.HF_HUB_ETAG_TIMEOUT = min(settings.HF_HUB_ETAG_TIMEOUT, 24 * 60 * 60)
    return huggingface_hub


def _cached(source: str) -> Path | None:
    for revision in (_PINNED[source], _ACCEPTED) if source in _PINNED else (None,):
        with suppress(OSError, ValueError):
            found = _library().snapshot_download(
                source, revision=revision, allow_patterns=_DOWNLOADED, local_files_only=True
            )
            return Path(found)
    return None


def _download(source: str, patterns: list[str]) -> Path:
    hub = _library()

    def fetch(revision: str | None) -> Path:
        # This asks once. With no network, a download retries for half a minute.
        hub.model_info(source, revision=revision, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT)
        return Path(hub.snapshot_download(source, revision=revision, allow_patterns=patterns))

    try:
        try:
            return fetch(_PINNED.get(source))
        except hub.errors.RevisionNotFoundError:
            if source not in _PINNED:
                raise
        folder = fetch("main")
        from napari_lacpattern.models.fetching.reference import (
            require_reference_value,
        )  # Imports torch.

        require_reference_value(folder)
        with replacing(folder.parents[1] / "refs" / _ACCEPTED) as scratch:
            scratch.write_text(folder.name, encoding="ascii")
        return folder
    except hub.errors.GatedRepoError as error:
        cause = "it is gated: accept its licence on its page, then log in with `hf auth login`"
        raise NotServedError(source, cause) from error
    except UserError as error:
        cause = f"the pinned revision is gone, and `main` is refused: {error}"
        raise NotServedError(source, cause) from error
    except Exception as error:  # Its own errors, and those of the HTTP library of the day.
        cause = textwrap.shorten(one_line(error), 60, placeholder="…")
        raise NotServedError(source, cause) from error
