"""A study of many small cases from sheet to table, a worklist of 2,000, and a long history.

python -m benchmarks.study [CASES]

The model is a threshold, so the times are those of everything but a network.
"""

from __future__ import annotations

import sys
import tempfile
import time
from pathlib import Path

from napari_lacpattern.app.study import run_study
from napari_lacpattern.report.exports.table import csv_bytes
from napari_lacpattern.review.history import Edit, History
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.store import cases, reads
from napari_lacpattern.study import worklist
from napari_lacpattern.study.sheet import read_sheet

sys.path.append("tests")
import painted


def study(workspace: Workspace, folder: Path, count: int) -> None:
    (sheet := folder / "sheet.csv").write_text("\n".join(painted.rows(count, folder)))
    for run in ("first", "second"):
        start = time.perf_counter()
        rows = list(run_study(workspace, read_sheet(sheet), painted.model()))
        (folder / "table.csv").write_bytes(csv_bytes(rows))
        right = sum(row["model_grade"] == 2 + number % 2 for number, row in enumerate(rows))
        print(f"{run} run: {right} of {count} grades right, {time.perf_counter() - start:.1f} s")


def listing(workspace: Workspace) -> None:
    workspace.database.query("PRAGMA synchronous = OFF")
    for number in map(str, range(2000)):
        slides = [(f"{number}-{block}", Path(f"/{number}_{block}.svs"), True) for block in "ABCDE"]
        workspace.database.save(*cases.saving(number, "", f"S{number}", "{}", slides))
        reads.note(workspace.database, number, "ready", 2)
    start = time.perf_counter()
    print(f"worklist: {len(worklist.items(workspace))} cases, {time.perf_counter() - start:.2f} s")


def history(workspace: Workspace) -> None:
    edits = History(workspace.database, "slide")
    for done in range(0, 5500, 500):
        start = time.process_time()
        for _ in range(500):
            edits.add(Edit("", "Stroke", "labels", {}, b""))
            assert edits.edits and edits.next_undo and not edits.next_redo
        if done in (0, 5000):
            print(f"an edit after {done}: {2 * (time.process_time() - start):.2f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Workspace(Path(scratch, "workspace")) as own:
        study(own, Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 200)
        listing(own)
        history(own)
