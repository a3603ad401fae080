"""Several reads of one case: blind ones, where two differ, and their consensus."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import cv2
import numpy as np

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.geometry import Box, Bytes, Grid, Patch
from napari_lacpattern.inference.cells import LABEL_BITS, State
from napari_lacpattern.progress import Progress, silent, tracked
from napari_lacpattern.report.case import FACTS, Case, Member
from napari_lacpattern.report.findings import Findings
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import MODEL, UNNAMED, Workspace
from napari_lacpattern.store import naming, reads, slides

MAX_REGIONS = 200


class Difference(NamedTuple):
    """A connected region with one class on the first map, and another on the second."""

    member: Member
    patch: Patch
    """On the grid of the reader who asked."""
    mm2: float
    first: Label
    second: Label


def readers_of(case: Case) -> list[str]:
    """Those who have corrected, stated or signed something on it."""
    return [name or UNNAMED for name in reads.who_worked(case.workspace.database, case.id)]


def take_unnamed_work(workspace: Workspace) -> None:
    """Make all that was stored with no name the work of this reader, who must be new here."""

    def shared_part(text: str) -> str | None:
        with suppress(ValueError):
            findings = Findings.model_validate_json(text)
            facts = Findings(**findings.model_dump(include=FACTS))
            return facts.model_dump_json() if facts != findings else None
        return "{}"  # The damage goes with its owner, who is asked to repair it.

    if workspace.reader in ("", *workspace.readers):
        raise UserError(f"{workspace.reader or UNNAMED} already has reads here")
    naming.give(workspace.database, workspace.reader, shared_part)


def blindness(case: Case) -> reads.Blindness | None:
    """What the reader is not to see until they sign: other `readers`, or the `model` as well."""
    return reads.blindness(case.workspace.database, case.id)


def start_blind(case: Case, *, hide_model: bool = False) -> None:
    """Begin the reader's read from nothing. Reviews that are open must be opened again."""
    reader, wanted = case.workspace.reader, "model" if hide_model else "readers"
    if not reader:
        raise UserError(f"{case.name}: a blind read needs a reader's name")
    if blindness(case) not in (wanted, "model"):
        case.recognise()
        if reader in readers_of(case):
            raise UserError(f"{case.name}: {reader} has begun on it, so the read cannot be blind")
        blind: reads.Blindness = "model" if hide_model else "readers"
        case.save(*reads.starting_afresh(case.id, reader, case.keys, blind))
        case.reload()


@contextmanager
def read_by(case: Case, name: str) -> Iterator[Case]:
    """The case as another reader has it. It is refused while either of the two is blind."""
    with known_reader(case.workspace, name) as workspace:
        other = Case(workspace, case_id=case.id)
        for each in (case, other):
            if blindness(each):
                reader = each.workspace.reader
                raise UserError(f"{case.name}: {reader} reads it blind, and has not signed yet")
        yield other


def known_reader(workspace: Workspace, name: str) -> Workspace:
    other = workspace.as_reader(name)
    if other.reader not in (known := ["", *workspace.readers]):
        other.close()
        names = ", ".join([*known[1:], UNNAMED, MODEL])
        raise UserError(f"no reader is named {name!r}; use one of {names}")
    return other


def differences(
    case: Case, first: str, second: str, progress: Progress = silent
) -> list[Difference]:
    """The largest regions where two readers' maps differ. Either may be `model`."""
    found = []
    for member in tracked([m for m in case.members if m.included], "Comparing", progress):
        grid, one, other = maps_of(case, member, first, second)
        pairs = (one << 4 | other) * ((one != other) & (one > 0) & (other > 0))
        for pair in np.unique(pairs[pairs > 0]).tolist():
            mask = (pairs == pair).view(np.uint8)
            _, pieces, stats, _ = cv2.connectedComponentsWithStats(mask, connectivity=4)
            for piece in 1 + np.argsort(-stats[1:, 4], kind="stable")[:MAX_REGIONS]:
                left, top, width, height, cells = stats[piece].tolist()
                box = Box.of((height, width), top, left)
                patch, mm2 = Patch(box, pieces[box.slices] == piece), cells * grid.cell_mm2
                found.append(Difference(member, patch, mm2, Label(pair >> 4), Label(pair & 15)))
    return sorted(found, key=lambda region: -region.mm2)[:MAX_REGIONS]


def maps_of(case: Case, member: Member, first: str, second: str) -> tuple[Grid, Bytes, Bytes]:
    """Two readers' labels of a slide, on the grid of the reader who asks."""
    with member.open_slide(case.workspace) as slide:
        grid = Grid.for_map(slide.extent)
    maps = []
    for name, other in ((first, second), (second, first)):
        is_model = name.casefold() == MODEL
        with (
            read_by(case, other if is_model else name) as read,
            member.open(read.workspace) as review,
        ):
            if is_model and review.mapper.base_info is None:
                raise UserError(f"{member.path}: no model has mapped it")
            cells = (
                review.mapper.base_prediction().cells * review.tissue if is_model else review.cells
            )
            maps.append(_on(grid, cells & LABEL_BITS))
    return grid, maps[0], maps[1]


def start_consensus(case: Case, first: str, second: str, progress: Progress = silent) -> str:
    """Make a read of what two readers agree on, unless it is there, and return its reader's name.

    Where their maps differ it shows "tumour, pattern unclear". It has the first one's model.
    """
    with read_by(case, first) as one, read_by(case, second) as other:
        name = " + ".join(sorted(each.workspace.reader or UNNAMED for each in (one, other)))
        with case.workspace.as_reader(name) as workspace:
            # The findings are stored last, so a start that was cut short is made again.
            if not reads.has_findings(workspace.database, case.id):
                workspace.database.save(*reads.starting_afresh(case.id, name, case.keys, None))
                joint = Case(workspace, case_id=case.id)
                for member in tracked(one.members, "Joining", progress):
                    counts = member.included or any(
                        m.included for m in other.members if m.key == member.key
                    )
                    if counts:
                        _join(member, one.workspace, other.workspace, workspace)
                    joint.include(member.key, counts)
                theirs = other.findings.model_dump()
                agreed = {k: v for k, v in one.findings.model_dump().items() if v == theirs[k]}
                findings = Findings.model_validate(agreed).model_dump_json()
                workspace.database.save(reads.stating(case.id, name, findings))
            return workspace.reader


def _join(member: Member, first: Workspace, second: Workspace, joint: Workspace) -> None:
    with member.open(first) as one, member.open(second) as other:
        key, grid = one.slide.fingerprint, one.grid
        slides.set_mpp(joint.database, key, first.mpp_of(one.slide))
        joint.set_model(key, one.mapper.base_info)
        mine, theirs = one.cells, _on(grid, other.cells)
    labels = mine & LABEL_BITS
    differ = labels != theirs & LABEL_BITS
    with Review.of(joint, member.open_slide(joint)) as review:
        review.add_tissue(Patch.trimmed(grid.box, (mine > 0) | (theirs > 0)))
        # What the model says anyway stays the model's, unless both vouched for it.
        vouched = np.minimum(mine, theirs) >= State.DRAWN
        agreed = Patch.trimmed(grid.box, ~differ & (vouched | (labels != review.labels())))
        review.correct("Agreed by both", agreed, labels[agreed.box.slices], State.IMPORTED)
        review.correct("Not agreed", Patch.trimmed(grid.box, differ), Label.TUMOUR, State.IMPORTED)


def _on(grid: Grid, cells: Bytes) -> Bytes:
    """Readers who gave a slide different pixel sizes have different grids over it."""
    return np.asarray(cv2.resize(cells, grid.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT))
