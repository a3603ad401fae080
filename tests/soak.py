"""Kill the program at random moments, and check that no finished work is lost.

python tests/soak.py [KILLS [SEED]]
"""

import itertools
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import painted
import samples

from napari_lacpattern.annotations.formats import read_annotations
from napari_lacpattern.annotations.transfer import export_annotations
from napari_lacpattern.app.study import run_study
from napari_lacpattern.classes import PATTERNS, Label
from napari_lacpattern.handover.packing import pack
from napari_lacpattern.handover.unpacking import unpack
from napari_lacpattern.models.model import load_model
from napari_lacpattern.report import signing
from napari_lacpattern.report.case import Case
from napari_lacpattern.report.document import compile_document
from napari_lacpattern.report.exports import write_report
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.study.sheet import read_sheet

ACTIVITIES = ("editing", "predicting", "signing", "exporting", "studying", "unpacking")


def gesture(number):
    """Each changes the first cell, so none is without effect."""
    height, width = np.random.default_rng(number).integers(1, 90, 2).tolist()
    return samples.rectangle(0, 0, height, width), PATTERNS[number % len(PATTERNS)]


def work(activity, folder):
    """The victim. It prints a line when it is ready, and one for each step that has returned."""
    if activity in AFRESH:
        for step in itertools.count():  # It goes on until it is killed.
            print(step, flush=True)
            AFRESH[activity](folder, folder / activity / str(step))
    workspace = Workspace(folder / "workspace")
    review, (case,) = Review.open(workspace, folder / "slide.svs"), Case.all(workspace)
    review.mapper.base().warm_up()
    for step in itertools.count():
        print(step, flush=True)
        if activity == "editing":
            review.paint(*gesture(len(review.history.edits)))
        elif activity == "predicting":
            workspace.cache.clear()
            Review.open(workspace, review.slide.path).mapper.finish()
        elif activity == "signing":
            signing.sign(case, "Dr Example", "once more")
        else:
            export(review, case, folder)


def study(folder, into):
    with Workspace(into) as workspace:
        return list(run_study(workspace, read_sheet(folder / "sheet.csv"), painted.model()))


def receive(folder, into):
    with Workspace(into) as workspace:
        case, notes = unpack(workspace, folder / "case.zip")
        return notes, case.report(), signing.signed_reports(case)


AFRESH = {"studying": study, "unpacking": receive}
"""Each step has a new workspace. The one that a kill leaves must end as an unbroken one does."""


def check_resumed(activity, folder, step):
    if activity == "unpacking":
        with Workspace(folder / activity / str(step)) as workspace:
            drafts = [case.report() for case in Case.all(workspace)]
    resumed, unbroken = (
        AFRESH[activity](folder, folder / activity / x) for x in (str(step), "new")
    )
    assert resumed == unbroken
    assert activity != "unpacking" or drafts in ([], [unbroken[1]])
    shutil.rmtree(folder / activity)


def export(review, case, folder):
    write_report(compile_document(case), folder / "report.json")
    export_annotations(review, folder / "map.geojson", "geojson", "map")


def prepare(folder, model):
    (folder / "sheet.csv").write_text("\n".join(painted.rows(3, folder)))
    slide = samples.write_slide(folder / "slide.svs", samples.stained((1400, 1400)))
    with Workspace(folder / "workspace") as workspace, Review.open(workspace, slide) as review:
        review.mapper.use(model)
        review.mapper.finish()
        (case := Case(workspace, "soak")).add([slide])
        case.state(
            specimen="resection", percent={Label.ACINAR: 100}, looked_for=PATTERNS, mucinous=False
        )
        export(review, case, folder)
        return review.mapper.prediction.cells


def kill_during(activity, folder, seconds):
    """Returns the number of steps that had finished."""
    command = [sys.executable, __file__, activity, folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as victim:
        victim.stdout.readline()
        time.sleep(seconds)
        assert victim.poll() is None, f"it stopped by itself while {activity}"
        victim.kill()
        return len(victim.stdout.readlines())


def check(folder, expected_map):
    """Returns the numbers of edits and of sign-offs, each of which must be whole."""
    with Workspace(folder / "workspace") as workspace:
        assert workspace.database.query("PRAGMA integrity_check") == [("ok",)]
        review, (case,) = Review.open(workspace, folder / "slide.svs"), Case.all(workspace)
        assert not review.mapper.finish()
        assert np.array_equal(review.mapper.prediction.cells, expected_map)
        drawn = np.zeros(review.grid.shape, np.uint8)
        for patch, label in map(gesture, range(len(review.history.edits))):
            drawn[patch.box.slices] = label
        assert np.array_equal(review.corrections(), drawn)
        if versions := len(signing.signed_reports(case)):
            assert signing.signed_document(case, versions).files
    assert json.loads((folder / "report.json").read_bytes())["coverage"] == 1
    assert read_annotations(folder / "map.geojson").regions
    return {"editing": len(review.history.edits), "signing": versions}


def soak(folder, model, kills, seed):
    expected_map, moments = prepare(folder, model), random.Random(seed)
    before = check(folder, expected_map)
    for activity in itertools.islice(itertools.cycle(ACTIVITIES), kills):
        if activity == "unpacking":
            with Workspace(folder / "workspace") as workspace:
                pack(*Case.all(workspace), folder / "case.zip")
        finished = kill_during(activity, folder, moments.uniform(0.05, 0.6))
        if activity in AFRESH:
            check_resumed(activity, folder, finished)
        after = check(folder, expected_map)
        for counted in after:
            allowed = (finished, finished + 1) if counted == activity else (0,)
            assert after[counted] - before[counted] in allowed
        before = after
    return before


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1] in ACTIVITIES:
        work(sys.argv[1], Path(sys.argv[2]))
    kills, seed = [*map(int, sys.argv[1:]), *(100, 0)[len(sys.argv) - 1 :]]
    with tempfile.TemporaryDirectory() as scratch:
        tiles = samples.save_as_wsinfer(samples.tiny_classifier(), Path(scratch, "model"))
        kept = soak(Path(scratch), load_model(tiles), kills, seed)
    print(f"{kills} kills lost none of {kept['editing']} edits and {kept['signing']} sign-offs")
