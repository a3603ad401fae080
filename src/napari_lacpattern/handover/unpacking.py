"""Merging a pack into a workspace. No name in the file is ever used as a path."""

from __future__ import annotations

import contextlib
import itertools
import json
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.geometry import Grid
from napari_lacpattern.handover import ELSEWHERE, finding
from napari_lacpattern.handover.contents import (
    CONTENTS,
    MAX_BYTES,
    MAX_CONTENTS_BYTES,
    Contents,
    PackedSlide,
    Version,
)
from napari_lacpattern.handover.packing import as_sent
from napari_lacpattern.inference.cache import SlideCache
from napari_lacpattern.models.model import ModelInfo
from napari_lacpattern.progress import Progress, silent, tracked
from napari_lacpattern.report.case import MAX_NAME, Case, Member, single_line
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.slide.slide import Slide
from napari_lacpattern.store import cases, handover, slides

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, KeyError)
_RIVALS = {
    "cases": "findings",
    "reads": "findings",
    "slides": "model or pixel size",
    "reader_slides": "model or pixel size",
    "case_slides": "choice of slides",
    "reader_inclusions": "choice of slides",
    "edits": "corrections",
    "reader_edits": "corrections",
    "spot_answers": "spot check",
}


class Unpacked(NamedTuple):
    case: Case
    notes: list[str]
    """What the user should know: slides that were not found, and changes that were not taken."""

    @property
    def lacks_slides(self) -> bool:
        return any(member.is_lost(self.case.workspace) for member in self.case.members)


def is_pack(path: Path) -> bool:
    with contextlib.suppress(*_DAMAGE), zipfile.ZipFile(path) as zipped:
        return CONTENTS in zipped.namelist()
    return False


def unpack(
    workspace: Workspace, file: Path, folder: Path | None = None, progress: Progress = silent
) -> Unpacked:
    """Slides are sought where the workspace knows them, beside the file, and in `folder`.

    Maps are stored first, and the reads then in one transaction, so a kill loses nothing.
    """
    database = workspace.database
    with _reading(file) as zipped:
        contents = _contents(file, zipped)
        paths = _search(workspace, contents.slides, file, folder, progress)
        keys = {
            each.key: _key_here(workspace, each, paths.get(each.key)) for each in contents.slides
        }
        for slide in tracked(contents.slides, "Unpacking", progress):
            _store_maps(workspace, zipped, slide, keys[slide.key], paths.get(slide.key))
    rows, lineages, notes = as_sent(contents.rows.model_dump()), contents.lineages, []
    for old, new in keys.items():
        if old != new:  # It came from format 1 in one of the two workspaces.
            rows = {name: [_rekeyed(row, old, new) for row in each] for name, each in rows.items()}
            lineages = {item.replace(old, new): each for item, each in lineages.items()}
    signed = [each.model_dump() for each in contents.sign_offs]
    spelled = {name.casefold(): name for name in workspace.readers}
    for row in itertools.chain(signed, *rows.values()):
        if row.get("reader"):
            row["reader"] = spelled.setdefault(row["reader"].casefold(), row["reader"])
    with database.transaction() as write:
        for slide in contents.slides:
            path = paths.get(slide.key) or workspace.folder / "missing" / slide.name
            if not handover.add_slide(
                database, write, keys[slide.key], slide.identity, path, slide.tissue
            ):
                notes.append(
                    f"{slide.name}: it keeps the tissue mask that it was reviewed with here"
                )
        case_id, name = _case_here(workspace, contents, list(keys.values()))
        handover.join_case(database, write, case_id, name, rows)
        ours = as_sent(handover.rows_of(database, case_id))
        merge = handover.Merge(database, write, case_id, ours, _restorer(workspace))
        rivals = merge.take(rows, lineages)
        handover.merge_sign_offs(database, write, case_id, signed)
        handover.merge_standings(write, case_id, rows["reads"])
    moved = [path for key, path in paths.items() if _is_away(workspace, case_id, keys[key])]
    finding.move(workspace, moved)
    for what in sorted({_RIVALS[table] for table in rivals}):
        notes.append(f"{name}: one reader changed the {what} in both workspaces; those here stand")
    for slide in contents.slides:
        if slide.key not in paths:
            notes.append(f"{slide.name}: not found; unpack again with the folder that holds it")
    return Unpacked(Case(workspace, case_id=case_id), notes)


@contextlib.contextmanager
def _reading(file: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(file) as zipped:
            yield zipped
    except _DAMAGE as error:
        raise UserError(f"{file}: cannot be read as a packed case: {one_line(error)}") from error


def _contents(file: Path, zipped: zipfile.ZipFile) -> Contents:
    if zipped.getinfo(CONTENTS).file_size > MAX_CONTENTS_BYTES:
        raise UserError(f"{file}: its reads are larger than {MAX_CONTENTS_BYTES // 10**6} MB")
    Version.model_validate_json(text := _read(zipped, CONTENTS, MAX_CONTENTS_BYTES))
    contents = Contents.model_validate_json(text)
    stores = [store for slide in contents.slides for store in slide.stores]
    if sum(store.block_bytes * len(store.blocks) for store in stores) > MAX_BYTES:
        raise UserError(f"{file}: its maps are larger than {MAX_BYTES // 10**9} GB")
    return contents


def _read(zipped: zipfile.ZipFile, name: str, most: int) -> bytes:
    """Only deflate can be stopped at a size."""
    if zipped.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("an unknown compression")
    with zipped.open(name) as entry:
        return entry.read(most + 1)


def _search(
    workspace: Workspace,
    packed: list[PackedSlide],
    file: Path,
    folder: Path | None,
    progress: Progress,
) -> dict[str, Path]:
    known = [
        slides.with_identity(workspace.database, each.identity)
        or slides.with_key(workspace.database, each.key)
        for each in packed
    ]
    names = [each.name for each in packed]
    paths = [record.path for record in known if record] + [file.parent / name for name in names]
    paths += finding.candidates(folder, names) if folder else []
    found = finding.find(workspace, (each.identity for each in packed), paths, progress)
    return {each.key: found[each.identity] for each in packed if each.identity in found}


def _key_here(workspace: Workspace, packed: PackedSlide, path: Path | None) -> str:
    """A new slide takes the sender's key, which signed reports and model cards hold."""
    database = workspace.database
    if path:
        with workspace.open_slide(path, remember=False) as slide:
            if slides.with_key(database, slide.fingerprint):
                with workspace.as_reader("") as shared:
                    shared.open_slide(path).close()  # It may be format 1's, and unclaimed.
    if record := slides.with_identity(database, packed.identity):
        return record.key
    is_free = not slides.with_key(database, packed.key)
    return packed.key if is_free else packed.identity


def _store_maps(
    workspace: Workspace, zipped: zipfile.ZipFile, packed: PackedSlide, key: str, path: Path | None
) -> None:
    """They are kept outside the cache, as the model that could make them again may not be here."""
    for store in packed.stores:
        if path and store.kind != "votes":
            with Slide(path, store.mpp) as slide:
                # The folder's name rounds the pixel size, which can cost a row of cells.
                shape = Grid.for_map(slide.extent).shape
            if any(abs(a - b) > 1 for a, b in zip(shape, store.shape, strict=True)):
                raise ValueError(f"a map does not fit {packed.name}")
        cached = workspace.cache.use(key, store.mpp)
        places = [
            SlideCache(x).store(store.kind, store.key)
            for x in (workspace.kept / cached.name, cached)
        ]
        for block in store.blocks:
            values = store.array(_read(zipped, store.entry(packed.key, block), store.block_bytes))
            ours = places[1].get(block)
            # Votes of one lattice are the same everywhere, and a block may be only partly run.
            if ours is not None and (
                store.kind != "votes" or ours[..., -1].sum() >= values[..., -1].sum()
            ):
                values = ours
            for place in places:
                if not (place is places[1] and values is ours):
                    place.put(values, block)


def _case_here(workspace: Workspace, contents: Contents, keys: list[str]) -> tuple[str, str]:
    """Its id and name. A case with the name and one of the slides was made here too, and is it."""
    database, name = workspace.database, single_line(contents.name, "the case's name")
    if stored := cases.read(database, contents.id):
        return contents.id, stored.name
    for key in keys:
        for case_id, held in cases.holding(database, key).items():
            if held == name:
                return case_id, name
    names = itertools.chain([name], (f"{name[: MAX_NAME - 10]} ({n})" for n in itertools.count(2)))
    return contents.id, next(each for each in names if not cases.named(database, each))


def _is_away(workspace: Workspace, case_id: str, key: str) -> bool:
    entries = [each for each in cases.entries(workspace.database, case_id) if each.key == key]
    return any(Member(key, each.added).is_lost(workspace) for each in entries)


def _restorer(workspace: Workspace) -> Callable[[str, Any], Any]:
    """Gives a model that is also here its place back."""
    sources = {}
    for text in handover.models(workspace.database):
        with contextlib.suppress(ValueError, TypeError):
            if (info := ModelInfo(**json.loads(text))).source != ELSEWHERE:
                sources[info.digest] = info.source

    def restore(column: str, value: Any) -> Any:
        if column == "model" and value and (model := json.loads(value))["source"] == ELSEWHERE:
            return json.dumps(model | {"source": sources.get(ModelInfo(**model).digest, ELSEWHERE)})
        return value

    return restore


def _rekeyed(row: handover.Row, old: str, new: str) -> handover.Row:
    row = {k: v.replace(old, new) if isinstance(v, str) else v for k, v in row.items()}
    return row | {"slides": " ".join(sorted(row["slides"].split()))} if "slides" in row else row
