"""Writing a case as one zip file: every read, with the maps, and without the slides."""

from __future__ import annotations

import contextlib
import io
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from napari_lacpattern.errors import UserError, legible, one_line
from napari_lacpattern.files import require_replaceable, write_export
from napari_lacpattern.handover import ELSEWHERE
from napari_lacpattern.handover.contents import (
    CONTENTS,
    MAX_BYTES,
    MAX_CONTENTS_BYTES,
    Contents,
    PackedSlide,
    Store,
)
from napari_lacpattern.inference.cache import SlideCache
from napari_lacpattern.models.fetching.built_in import BUILT_IN_ENCODER
from napari_lacpattern.models.fetching.hub import DEFAULT_MODEL
from napari_lacpattern.models.fetching.zenodo import ANORAK
from napari_lacpattern.models.kinds.encoder import DEFAULT_ENCODER
from napari_lacpattern.models.model import ModelInfo
from napari_lacpattern.models.network import Lattice
from napari_lacpattern.progress import Progress, silent, tracked
from napari_lacpattern.report.case import Case, Member
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.store import edits, handover, slides
from napari_lacpattern.store.database import DamagedError, Database
from napari_lacpattern.store.handover import Row, Rows

_EVERYWHERE = (None, "", DEFAULT_MODEL, ANORAK, DEFAULT_ENCODER, BUILT_IN_ENCODER)


def pack(case: Case, out: Path, *, force: bool = False, progress: Progress = silent) -> None:
    require_replaceable(out, force=force)
    case.recognise()
    if not case.members:
        raise UserError(f"{case.name}: it has no slides")
    case.save()
    workspace, database = case.workspace, case.workspace.database
    try:
        with database.transaction() as write:
            rows = as_sent(_readable(database, handover.rows_of(database, case.id)))
            signed = handover.sign_offs_of(database, case.id)
            lineages = handover.lineages(database, case.id, rows)
            handover.keep_lineages(write, case.id, lineages)
        with zipfile.ZipFile(
            data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as zipped:
            members = tracked(case.members, "Packing", progress)
            packed = [_slide(workspace, member, rows, zipped) for member in members]
            parts = {"slides": packed, "rows": rows, "sign_offs": signed, "lineages": lineages}
            text = Contents.model_validate(
                {"id": case.id, "name": case.name} | parts
            ).model_dump_json()
            zipped.writestr(CONTENTS, text)
            size = sum(entry.file_size for entry in zipped.infolist())
    except (DamagedError, ValidationError) as error:
        raise UserError(
            f"{case.name}: cannot be packed; repair it first: {one_line(error)}"
        ) from error
    if len(text) > MAX_CONTENTS_BYTES or size > MAX_BYTES:
        raise UserError(f"{case.name}: too large for a pack")
    write_export(out, data.getvalue(), force=force)


def as_sent(rows: Rows) -> Rows:
    """Without where models lie: that is private, and a pack must not have code fetched or run.

    Nor does it hold the checks that span other slides.
    """
    keys = {row["slide"] for row in rows["case_slides"]}
    checks = [row for row in rows["spot_checks"] if set(row["slides"].split()) <= keys]
    ids = {row["id"] for row in checks}
    return {name: list(map(_without_sources, each)) for name, each in rows.items()} | {
        "spot_checks": checks,
        "spot_answers": [row for row in rows["spot_answers"] if row["check_id"] in ids],
    }


def _readable(database: Database, rows: Rows) -> Rows:
    """Damage must not get a new checksum over there. What has been given up stays behind."""
    statuses, lost = rows["edits"] + [row for row in rows["reader_edits"] if row["reader"]], set()
    for row in rows["edits"]:
        try:
            edits.read(database, row["id"])
        except DamagedError:
            if any(each["status"] == "done" for each in statuses if each["id"] == row["id"]):
                raise
            lost.add(row["id"])
    return {name: [row for row in each if row.get("id") not in lost] for name, each in rows.items()}


def _without_sources(row: Row) -> Row:
    column, field = ("details", "encoder") if row.get("target") == "model" else ("model", "source")
    with contextlib.suppress(ValueError, TypeError, KeyError):  # It has none, or is damaged.
        if (value := json.loads(row[column]))[field] not in _EVERYWHERE:
            return row | {column: json.dumps(value | {field: ELSEWHERE})}
    return row


def _slide(
    workspace: Workspace, member: Member, rows: Rows, zipped: zipfile.ZipFile
) -> PackedSlide:
    record = slides.with_key(workspace.database, member.key)
    if not (record and (identity := slides.identity_of(workspace.database, record.key))):
        raise UserError(f"{member.path}: it does not open; relink or remove it first")
    with contextlib.suppress(UserError), member.open(workspace):
        pass  # This puts its tissue mask in the cache.
    stores = []
    for mpp in workspace.pixel_sizes_cached(member.key):
        folder = workspace.cache.use(member.key, mpp)
        for pattern in sorted(set(_stores_in_use(rows, member.key))):
            for path in folder.glob(f"{pattern}.zarr"):
                kind, _, key = path.stem.partition("-")
                cached, store = SlideCache(folder).store(kind, key), None
                for chunk in sorted(path.glob("c.*.*.0")):
                    row, column = map(int, chunk.name.split(".")[1:3])
                    if (values := cached.get((row, column))) is not None:
                        fields = {"mpp": mpp, "kind": kind, "key": key, "shape": values.shape}
                        store = store or Store.model_validate(fields | {"blocks": []})
                        store.blocks.append((row, column))
                        data = values.astype(store.dtype).tobytes()
                        zipped.writestr(store.entry(member.key, (row, column)), data)
                stores += [store] if store else []
    name = legible(member.path.name).replace("\\", "_")[-255:]
    return PackedSlide(
        key=member.key, identity=identity, name=name, tissue=record.tissue, stores=stores
    )


def _stores_in_use(rows: Rows, key: str) -> Iterator[str]:
    """The mask, and the votes and maps of every reader's base and lessons. Never features."""
    texts = [row["model"] for row in rows["slides"] if row["fingerprint"] == key]
    texts += [row["model"] for row in rows["reader_slides"] if row["slide"] == key]
    bases = [ModelInfo.model_validate_json(text) for text in texts if text]
    lessons = [
        (Lattice.model_validate(json.loads(row["details"])["lattice"]),)
        for row in rows["edits"]
        if (row["slide"], row["target"]) == (key, "model") and row["status"] != "discarded"
    ]
    yield "tissue-*"
    for base in [*bases, ModelInfo(source="", name="", lattices=())]:
        for lesson in [(), *lessons]:
            info = base.model_copy(update={"lattices": base.lattices + lesson})
            yield f"map-{info.digest}-*"
            yield from (f"votes-{lattice.key}" for lattice in info.lattices)
