"""What can be learned of a published TorchScript file, mostly without torch."""

from __future__ import annotations

import re
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.files import machine_cache, replacing
from napari_lacpattern.models.running.blueprint import Blueprint

MAX_CODE_BYTES = 50_000_000

_MAY_SQUASH = re.compile(rb"softmax|sigmoid|exp(it|_)?\(")


def code_of(weights: Path) -> bytes:
    """All that the archive holds besides its tensors' values and its notes for debugging."""
    try:
        with zipfile.ZipFile(weights) as archive:
            parts = [part for part in archive.infolist() if part.filename.endswith((".py", ".pkl"))]
            if sum(part.file_size for part in parts) > MAX_CODE_BYTES:
                raise ValueError(f"over {MAX_CODE_BYTES // 10**6} MB of code")
            return b"\n".join(map(archive.read, parts))
    except (OSError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(one_line(error)) from error


def gives_probabilities(blueprint: Blueprint) -> bool:
    """Whether the network ends in a softmax or sigmoid of its own; WSInfer's config does not say.

    Most networks have neither anywhere. The others are run once, and the finding is kept.
    """
    try:
        if not _MAY_SQUASH.search(code_of(blueprint.weights)):
            return False
    except ValueError:  # Building it will say what is wrong.
        return False
    note = machine_cache() / "endings" / blueprint.digest
    with suppress(OSError):
        return note.read_bytes() == b"probabilities"
    from napari_lacpattern.models.nets import published

    module = blueprint.build()
    try:
        found = published.gives_probabilities(module, blueprint.input_px)
    except Exception as error:  # A model is anybody's code.
        cause = str(error).strip().rpartition("\n")[2]  # TorchScript puts its traceback first.
        raise UserError(f"{blueprint.weights}: cannot be run: {cause}") from error
    with suppress(UserError), replacing(note) as scratch:
        scratch.write_bytes(b"probabilities" if found else b"logits")
    return found
