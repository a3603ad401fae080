import numpy as np
import painted
import pytest
from samples import rectangle
from sklearn.metrics import cohen_kappa_score

from napari_lacpattern.classes import PATTERNS, Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.report import signing
from napari_lacpattern.report.case import Case
from napari_lacpattern.study import readers, worklist
from napari_lacpattern.study.agreement import compare, kappa


def read(workspace, reader, name, label=None, rows=(50, 100), sign=True):
    case = Case.named(workspace.as_reader(reader), name)
    if label:
        with case.members[0].open(case.workspace) as review:
            review.paint(rectangle(rows[0], 0, rows[1], 150), label)
    case.state(looked_for=PATTERNS)
    if sign:
        signing.sign(case, f"Dr {reader}")
    return case


def test_a_bad_slide_costs_only_its_row_and_the_model_grades_alone(study, tmp_path):
    (tmp_path / "slides/2.svs").write_text("not a slide")
    rows = study()
    assert [row["status"] for row in rows.values()] == ["ready", "ready", "failed", "ready"]
    assert [row["model_grade"] for row in rows.values()] == [2, 3, None, 3]
    assert {row["grade"] for row in rows.values()} == {None}
    assert len({tuple(row) for row in rows.values()}) == 1
    row = rows["001"]
    assert (row["solid"], row["high_grade"], row["specimen"]) == (40, 40, "resection")
    assert row["model_lacks"] == "lepidic papillary micropapillary cribriform"
    assert not row["looked_for"] and row["solid_measured"] == pytest.approx(40, abs=1)
    painted.slide(tmp_path / "slides/2.svs", seed=2)
    assert (study()["002"]["slides"], study()["002"]["model_grade"]) == (1, 2)


def test_running_it_again_undoes_nothing(study, sheet, workspace, tmp_path):
    extra = painted.slide(tmp_path / "extra.svs", seed=9)
    sheet.write_text(f"{sheet.read_text()}\n001,extra.svs,\n003,typo.svs,")
    study()
    read(workspace, "", "000", Label.SOLID)
    second = read(workspace, "", "001", sign=False)
    second.remove(workspace.open_slide(extra).fingerprint)
    second.state(specimen="biopsy")
    second.rename("renamed")
    sheet.write_text(sheet.read_text().removesuffix("003,typo.svs,"))
    rows = study(painted.model(key="e" * 32, classes=(Label.LEPIDIC, Label.PAPILLARY)))
    keys = ("status", "grade", "model_grade", "signed_by")
    assert [rows["000"][key] for key in keys] == ["signed", 3, 2, "Dr"]
    assert [rows["renamed"][key] for key in ("specimen", "slides", "solid")] == ["biopsy", 1, 40]
    assert (rows["003"]["status"], rows["003"]["lepidic"]) == ("ready", 60)


def test_the_worklist_shows_each_reader_their_own_state(study, workspace):
    study()
    read(workspace, "Ann", "001")
    worklist.note(begun := read(workspace, "Ann", "002", sign=False), begun.report())
    worklist.archive(workspace, Case.named(workspace, "003").id)
    listed = worklist.items(begun.workspace)
    assert [(item.name, item.state, item.grade, item.readers) for item in listed] == [
        ("002", "in review", 2, ("Ann",)),
        ("001", "signed", 3, ("Ann",)),
        ("000", "ready", None, ()),
    ]
    assert worklist.next_case(listed, begun.id).name == "000"
    (item,) = worklist.items(workspace.as_reader("Ben"), "ANN 1.svs")
    assert (item.name, item.slides, item.state, item.grade) == ("001", ("1.svs",), "ready", None)
    assert [item.name for item in worklist.items(workspace, archived=True)] == ["003"]
    with pytest.raises(UserError, match="another case"):
        worklist.rename(workspace, begun.id, "001")


def test_a_folder_proposes_its_cases(tmp_path):
    expected = {
        "S27-100": ["S27-100_A1", "S27-100-B2-HE"],
        "S27-101": ["S27-101", "batch/S27-101_A1"],
        "Smith": ["Smith/A1", "Smith/scan_2"],
        "case_1": ["case_1"],
    }
    for name in sum(expected.values(), []):  # noqa: RUF017
        painted.slide(tmp_path / f"{name}.svs")
    assert {each.name: set(each.slides) for each in worklist.propose(tmp_path)} == {
        case: {tmp_path / f"{name}.svs" for name in names} for case, names in expected.items()
    }


def test_kappa_is_scikit_learns_and_its_interval_covers():
    random, covered = np.random.default_rng(0), 0
    for _ in range(100):  # One who copies 70% of the time has a kappa of 0.7.
        first, other = random.choice([1, 2, 3], (2, 30), p=[0.15, 0.45, 0.4])
        second = np.where(random.random(30) < 0.7, first, other)
        found = kappa([*zip(first, second, strict=True), (1, None)], (1, 2, 3))
        assert found.cases == 30 and found.value == pytest.approx(cohen_kappa_score(first, second))
        covered += found.interval[0] <= 0.7 <= found.interval[1]
    assert covered >= 90
    assert kappa([(2, 2)] * 3, (1, 2, 3)).value is None
    assert kappa([(2, 2), (3, 3)] * 2, (1, 2, 3)).interval[0] < 0.5


def test_two_readers_and_the_model_are_compared(study, workspace):
    study()
    for name in ("000", "001", "002", "003"):
        read(workspace, "Ann", name)
    read(workspace, "Ben", "000", Label.SOLID)
    read(workspace, "Ben", "001")
    read(workspace, "Ben", "002", sign=False)
    found = compare(workspace, "ann", "Ben")
    result = found.as_json()
    assert result["cases"] == 3 and found.plot().startswith(b"\x89PNG")
    assert result["grade_kappa"] == pytest.approx(cohen_kappa_score([2, 3, 2], [3, 3, 2]))
    assert result["differences"]["solid"]["mean"] == pytest.approx(50 / 3)
    assert compare(workspace, "model", "Ann").grade[:2] == (4, 1)
    with pytest.raises(UserError, match="no reader is named 'Bob'"):
        compare(workspace, "Ann", "Bob")


def test_a_blind_read_sees_nothing_until_it_is_signed(study, workspace):
    study()
    read(workspace, "Ann", "000")
    case = Case.named(ben := workspace.as_reader("Ben"), "000")
    readers.start_blind(case, hide_model=True)
    assert case.report().percent is None is case.report().model_percent
    assert "blind" in study(within=ben)["000"]["problem"]
    for look in (
        lambda: readers.differences(case, "Ann", "Ben"),
        lambda: compare(ben, "Ann", "model"),
    ):
        with pytest.raises(UserError):
            look()
    read(workspace, "Ben", "000", Label.ACINAR, (0, 100))
    assert compare(ben, "Ben", "model").results[0][2].grade == 2
    assert readers.differences(case, "Ann", "Ben")[0][3:] == (Label.SOLID, Label.ACINAR)
    with pytest.raises(UserError, match="has begun"):
        readers.start_blind(Case.named(workspace.as_reader("Ann"), "000"))


def test_a_consensus_starts_from_what_both_say(study, workspace):
    study()
    case = read(workspace, "Ann", "000", Label.PAPILLARY, (50, 100))
    read(workspace, "Ben", "000", Label.PAPILLARY, (70, 100)).state(total_size_mm=9)
    (region,) = readers.differences(case, "Ann", "Ben")
    assert (region.patch.box.top, region.patch.box.bottom, region.first) == (
        50,
        70,
        Label.PAPILLARY,
    )
    assert readers.differences(case, "model", "Ben")[0].patch.box.top == 70
    joint = Case.named(workspace.as_reader(readers.start_consensus(case, "Ben", "Ann")), "000")
    assert (joint.findings.looked_for, joint.findings.total_size_mm) == (PATTERNS, None)
    with joint.members[0].open(joint.workspace) as review:
        expected = [Label.SOLID, Label.ACINAR, Label.TUMOUR, Label.PAPILLARY]
        assert review.labels()[[5, 30, 60, 80], 50].tolist() == expected
        review.paint(region.patch, Label.ACINAR)
    assert readers.start_consensus(case, "Ann", "Ben") == "Ann + Ben"
    assert joint.report().grade == 2
