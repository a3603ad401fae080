"""Whatever is done, in any order and with jobs ending in any order, reopening shows the same."""

import tempfile
from pathlib import Path

import numpy as np
import shapely
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)
from samples import rectangle

from napari_lacpattern.annotations.formats import write_annotations
from napari_lacpattern.app.choice import NO_MODEL
from napari_lacpattern.app.commands import cases, editing, files, learning, models, reporting
from napari_lacpattern.classes import Label
from napari_lacpattern.models.kinds.encoder import DEFAULT_ENCODER
from napari_lacpattern.report import signing
from napari_lacpattern.report.case import Case
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace

LABELS = st.sampled_from([Label.ACINAR, Label.SOLID, Label.NON_TUMOUR])


def test_the_state_is_that_of_a_fresh_reopening(
    new_desk, slides, tile_model, quick_model, tmp_path
):
    square = shapely.MultiPolygon([shapely.box(400, 80, 560, 240)])
    write_annotations(outlines := tmp_path / "a.geojson", "geojson", {Label.LEPIDIC: square}, mpp=1)
    sources = st.sampled_from([NO_MODEL, tile_model.source, quick_model.source])
    some_slides = st.lists(st.sampled_from(slides), min_size=1, max_size=3, unique=True)
    happened = set()

    class User(RuleBasedStateMachine):
        @initialize(paths=some_slides, model=sources)
        def start(self, paths, model):
            self.folder = Path(tempfile.mkdtemp(dir=tmp_path))
            self.desk = new_desk(Workspace(self.folder))
            self.desk.app.loader.allow(DEFAULT_ENCODER)
            self.desk.do(cases.open_slides, paths, model)
            self.paint(0, Label.ACINAR)
            self.paint(45, Label.SOLID)

        @rule(paths=some_slides)
        def open(self, paths):
            self.desk.send(cases.open_slides, paths)

        @rule(source=sources)
        def choose(self, source):
            self.desk.send(models.choose, source)

        @rule(left=st.integers(0, 50), label=LABELS)
        def paint(self, left, label):
            self.desk.send(editing.pick, label)
            if review := self.desk.state.review:
                self.desk.send(editing.paint, review, rectangle(10, left, 40, left + 25))

        @rule(command=st.sampled_from([editing.undo, editing.redo, models.analyse_all]))
        def press(self, command):
            self.desk.send(command)

        @rule()
        def learn(self):
            self.desk.send(learning.learn)

        @rule()
        def import_outlines(self):
            self.desk.send(files.import_annotations, outlines)

        @rule()
        def switch(self):
            self.desk.send(cases.step, 1)

        @rule()
        def sign(self):
            lacking = [Label.PAPILLARY, Label.CRIBRIFORM, Label.LEPIDIC, Label.MICROPAPILLARY]
            findings = {"specimen": "biopsy", "percent": {Label.SOLID: 100}, "looked_for": lacking}
            self.desk.send(cases.state, **findings)
            self.desk.send(reporting.sign, self.desk.state.report, "Dr Example", "again")

        @precondition(lambda self: self.desk.state.message and self.desk.state.message.answers)
        @rule(which=st.integers(0, 2))
        def answer(self, which):
            answers = self.desk.state.message.answers
            self.desk.send(cases.answer, answers, list(answers)[which % len(answers)])

        @precondition(lambda self: any(job.title for job in self.desk.state.jobs))
        @rule()
        def cancel(self):
            self.desk.send(cases.cancel, [job for job in self.desk.state.jobs if job.title][-1])

        @precondition(lambda self: self.desk.work)
        @rule(which=st.lists(st.integers(0, 5), min_size=1, max_size=4))
        def jobs_end(self, which):
            for index in which:
                if self.desk.work:
                    self.desk.compute(index % len(self.desk.work))
            self.desk.hear()

        def teardown(self):
            if not hasattr(self, "desk"):
                return
            self.desk.finish(-1)
            state, case = self.desk.state, self.desk.app.case
            self.desk.app.close()
            with Workspace(self.folder) as workspace:
                again = Case(workspace, case_id=case.id)
                again.members = again.members or case.members
                for member, shown in zip(again.members, again.report().slides, strict=True):
                    ours = state.summaries[case.keys.index(member.key)].measures
                    if member == state.member and state.review is None:
                        continue  # Its opening was cancelled.
                    assert shown.model_copy(update={"model_areas_mm2": {}}) == ours
                assert again.findings == state.report.findings
                assert tuple(signing.signed_reports(again)) == state.signed
                if state.review:
                    assert np.array_equal(
                        Review.open(workspace, state.slide.path).cells, state.review.cells
                    )
            happened.update(edit.action.split()[0] for edit in state.edits)
            happened.update(["Signed"] * len(state.signed))

    limits = {"max_examples": 30, "stateful_step_count": 25}
    run_state_machine_as_test(
        User, settings=settings(suppress_health_check=list(HealthCheck), **limits)
    )
    assert happened >= {"Label", "Learn", "Import", "Signed"}
