import csv
import shutil

import painted
import pytest
from samples import rectangle

from napari_lacpattern.app.choice import LAST_CHOSEN
from napari_lacpattern.app.commands import (
    cases,
    comparing,
    handover,
    models,
    readers,
    reporting,
    study,
    worklist,
)
from napari_lacpattern.classes import PATTERNS, Label
from napari_lacpattern.models import loader
from napari_lacpattern.models.fetching.hub import DEFAULT_MODEL
from napari_lacpattern.models.model import Model
from napari_lacpattern.report import signing
from napari_lacpattern.report.case import Case
from napari_lacpattern.review.workspace import Workspace

DARKNESS = painted.model().source


@pytest.fixture(autouse=True)
def loaded(monkeypatch):
    """The painted models have no files. Lists all that is asked for."""
    asked, others = [], {"/models/other": {"key": "e" * 32}, DARKNESS: {}}

    def load_model(source, **options):
        asked.append(source)
        return Model(source, "Darkness", (painted.Darkness(**others[source]),))

    monkeypatch.setattr(loader, "load_model", load_model)
    return asked


@pytest.fixture
def folder(tmp_path):
    for seed, name in enumerate(["S27-9_A1", "S27-9_A2", "S27-10_A1", "S27-100_B1"]):
        painted.slide(tmp_path / f"day/{name}.svs", 40 if seed == 2 else 10, seed)
    return tmp_path / "day"


@pytest.fixture
def listed(desk, folder):
    """Three cases, by name, for which no model has been chosen."""
    desk.do(worklist.show)
    desk.do(worklist.narrow, order="name", descending=False)
    desk.do(worklist.propose, folder)
    assert not desk.state.worklist
    desk.do(worklist.add, desk.state.proposed.cases)
    return desk.state.worklist


def states(desk):
    return [item.state for item in desk.state.worklist]


def paint(desk, label=Label.SOLID):
    desk.do(lambda app: app.review.paint(rectangle(50, 0, 100, 100), label))


def sign(desk):
    desk.do(cases.state, specimen="resection", looked_for=PATTERNS)
    desk.do(reporting.sign, desk.state.report, "Dr A")
    assert desk.message == "Signed."


def test_a_day_from_its_folder_to_the_next_case(desk, listed):
    assert [(item.name, len(item.slides)) for item in listed] == [
        ("S27-9", 2),
        ("S27-10", 1),
        ("S27-100", 1),
    ]
    assert states(desk) == ["not analysed"] * 3
    desk.do(worklist.open_item, listed[0])
    assert not desk.state.shows_worklist
    desk.do(models.choose, DARKNESS)
    assert states(desk) == ["ready"] * 3
    paint(desk)
    assert states(desk)[0] == "needs a decision"  # The model lacks four patterns.
    sign(desk)
    desk.answer("Next case")
    assert desk.state.report.case == "S27-10" and states(desk)[0] == "signed"
    assert [item.grade for item in desk.state.worklist] == [3, None, None]

    desk.do(worklist.rename, listed[1], "S27-100")
    assert "another case is named" in desk.message
    desk.do(worklist.rename, listed[1], "Renamed")
    desk.do(worklist.archive, listed[2:])
    assert desk.state.report.case == "Renamed"
    assert [item.name for item in desk.state.worklist] == ["Renamed", "S27-9"]
    desk.do(worklist.next_case)
    assert desk.state.shows_worklist and "No other case" in desk.message
    desk.do(worklist.narrow, search="b1", archived=True)
    assert [item.name for item in desk.state.worklist] == ["S27-100"]


def test_a_model_named_with_no_slides_goes_to_the_first_case_opened(desk, listed):
    desk.do(cases.open_slides, [], DARKNESS)
    desk.do(worklist.open_item, listed[1])
    assert desk.state.model.source == DARKNESS


def test_a_name_alone_never_joins_two_cases(desk, listed, folder, tmp_path):
    painted.slide(folder / "S27-10_A2.svs", seed=7)
    painted.slide(tmp_path / "other/S27-9_A1.svs", seed=8)
    for each in (folder, tmp_path / "other"):
        desk.do(worklist.propose, each)
        desk.do(worklist.add, desk.state.proposed.cases)
    sizes = {item.name: len(item.slides) for item in desk.state.worklist}
    assert sizes == {"S27-9": 2, "S27-9 (2)": 1, "S27-10": 2, "S27-100": 1}


def test_the_background_downloads_nothing_and_changes_no_map(desk, listed, workspace, loaded):
    own, by_hand, new = (Case(workspace, case_id=item.id) for item in listed)
    other = loader.load_model("/models/other")
    workspace.set_model(own.keys[0], other.info)
    with by_hand.members[0].open(workspace) as review:
        review.paint(rectangle(0, 0, 9, 9), Label.SOLID)
    workspace.set_setting(LAST_CHOSEN, DEFAULT_MODEL)
    desk.do(worklist.show)
    assert DEFAULT_MODEL not in loaded and states(desk)[2] == "not analysed"
    workspace.set_setting(LAST_CHOSEN, DARKNESS)
    desk.do(worklist.show)
    assert states(desk) == ["ready", "in review", "ready"]
    assert [*map(workspace.model_of, own.keys + by_hand.keys)] == [other.info, other.info, None]
    assert workspace.model_of(new.keys[0]).source == DARKNESS


def test_the_background_gives_way_and_stays_cancelled(desk, listed, workspace):
    def until_analysing():
        while not any(job.title.startswith("Analysing S") for job in desk.state.jobs):
            desk.compute()
            desk.hear()

    workspace.set_setting(LAST_CHOSEN, DARKNESS)
    desk.send(worklist.show)
    until_analysing()
    assert desk.state.analysing == listed[0].id
    desk.send(worklist.open_item, listed[0])
    assert desk.state.analysing is None
    until_analysing()
    assert desk.state.analysing == listed[1].id and desk.state.report.percent
    desk.do(cases.cancel, next(job for job in desk.state.jobs if job.title))
    assert states(desk) == ["ready", "not analysed", "not analysed"]


@pytest.mark.parametrize("is_mine", [True, False])
def test_a_name_takes_along_the_work_that_had_none(desk, listed, workspace, is_mine):
    desk.do(worklist.open_item, listed[1])
    desk.do(models.choose, DARKNESS)
    paint(desk)
    sign(desk)
    before = desk.state
    assert before.reading.asks_name
    desk.do(readers.ask_name)
    desk.fill_in("Ann", is_mine)
    assert not desk.state.reading.asks_name and desk.state.member == before.member
    with Workspace() as default, Workspace(reader="") as unnamed:
        assert default.reader == "Ann"
        owner, other = (default, unnamed) if is_mine else (unnamed, default)
        kept, left = (Case(each, case_id=listed[1].id) for each in (owner, other))
        assert not signing.differs(kept.report(), before.report)
        assert signing.signed_reports(kept) == [*before.signed]
        assert not (left.report().slides[0].edits or left.findings.looked_for)
        assert left.findings.specimen == "resection" and not signing.versions(left)
    assert (states(desk)[1] == "signed") == is_mine == desk.state.can_undo
    assert desk.state.worklist[1].readers == ("Ann" if is_mine else "unnamed",)


def test_a_slide_is_listed_once_it_is_corrected(desk, folder):
    desk.do(cases.open_slides, [folder / "S27-9_A1.svs"])
    desk.do(worklist.show)
    assert desk.state.worklist == ()
    paint(desk)
    desk.do(worklist.show)
    assert states(desk) == ["in review"]


def test_the_name_is_asked_once(desk, new_desk):
    desk.do(readers.stay_unnamed)
    for each in (Workspace(), Workspace(reader="Ben")):
        (again := new_desk(each)).do(worklist.show)
        assert not again.state.reading.asks_name


def test_a_read_without_the_model_is_given_none(desk, listed, workspace, loaded):
    desk.do(worklist.open_item, listed[0])
    desk.do(models.choose, DARKNESS)
    desk.do(readers.ask_to_read_blind, listed[0].id)
    desk.fill_in("Ben")
    loaded.clear()
    desk.fill_in(True)
    desk.do(models.analyse_all)
    desk.do(models.choose, DARKNESS)
    assert "blind" in desk.message and desk.state.reading.blindness == "model"
    assert not (loaded or desk.state.model or desk.state.review.labels().any())
    assert not any(slide.model for slide in desk.state.report.slides)
    desk.do(cases.state, percent={Label.ACINAR: 100})
    sign(desk)
    assert desk.state.reading.blindness is None


def test_a_consensus_is_of_one_case(desk, listed, workspace):
    for name, label in (("Ann", Label.SOLID), ("Ben", Label.PAPILLARY)):
        desk.do(readers.set_name, name)
        desk.do(worklist.open_item, listed[1])
        desk.do(models.choose, DARKNESS)
        paint(desk, label)
    desk.do(comparing.ask_for_differences, listed[1].id)
    desk.fill_in("Ann", "Ben")
    assert "Ann: solid. Ben: papillary" in desk.message
    assert desk.state.selection.classes == [Label.PAPILLARY] and desk.state.differing
    desk.answer("Consensus")
    assert workspace.reader == "Ann + Ben" and desk.state.selection.classes == [Label.TUMOUR]
    assert Workspace().reader == "Ben"
    desk.do(worklist.next_case)
    assert desk.state.reading.reader == workspace.reader == "Ben" and not desk.state.differing


def test_a_study_writes_its_table_and_fills_the_list(desk, tmp_path):
    (sheet := tmp_path / "sheet.csv").write_text("\n".join(painted.rows(2, tmp_path)))
    (out := tmp_path / "table.csv").write_text("somebody's")
    desk.do(worklist.show)
    desk.do(study.plan, sheet)
    desk.fill_in(DEFAULT_MODEL, tmp_path / "new.csv", "Table")
    assert "Download" in desk.state.message.answers and not desk.state.worklist
    desk.do(study.plan, sheet)
    desk.fill_in(DARKNESS, out, "Table")
    desk.answer("Replace it")
    rows = csv.DictReader(out.read_text("utf-8-sig").splitlines())
    assert [(row["case"], row["model_grade"]) for row in rows] == [("000", "2"), ("001", "3")]
    assert states(desk) == ["ready"] * 2


def test_a_pack_needs_no_model_and_its_slides_can_move(
    desk, listed, new_desk, folder, tmp_path, loaded
):
    desk.do(worklist.open_item, listed[0])
    desk.do(models.choose, DARKNESS)
    desk.do(handover.pack, listed[0].id, file := tmp_path / "case.zip")
    loaded.clear()
    there = new_desk(Workspace(tmp_path / "there", "Ben"))
    there.do(handover.take, [file])
    there.answer("Find the slides")
    there.do(lambda app: app.state.folder_question.then(folder))
    shutil.move(folder, tmp_path / "moved")
    there.answer("Open")
    assert there.state.review is None
    there.do(handover.relink, tmp_path / "moved")
    assert there.message == "Found 2 of 2 missing slides."
    there.do(models.analyse_all)
    assert there.state.report.areas_mm2 == desk.state.report.areas_mm2
    assert not (loaded or there.state.message.is_problem) and states(there) == ["ready"]
