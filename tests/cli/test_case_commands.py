"""Cases as they are typed, and as they are after files have moved or been damaged."""

import json
import os
import shutil
import sys

import pytest
import samples
from samples import rectangle

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.models.model import load_model
from napari_lacpattern.report import signing
from napari_lacpattern.report.case import Case, members_at
from napari_lacpattern.review.review import Review


@pytest.fixture
def case(run, workspace, tmp_path, monkeypatch):
    """S1: a.svs is acinar with a solid quarter, and b.svs is acinar."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["b.svs", "a.svs"]):
        review = Review.open(workspace, samples.block_slide(tmp_path / name, seed))
        review.paint(rectangle(0, 0, 100, 150), Label.ACINAR)
    review.paint(rectangle(0, 0, 25, 150), Label.SOLID)
    run("case", "S1", "--add", "a.svs", "--add", "b.svs", "--specimen", "resection")
    return Case.named(workspace, "S1")


def draft(run):
    return run("report", "--case", "S1", "--version", 0, "--json").json


def test_other_findings_are_stated_and_taken_back(run, case):
    run("case", "S1", "--air-spaces", "Not seen", "--margins", "clear", "--site", "lingula")
    said = run("case", "S1", "--margins", "none", "--pleural-invasion", "cannot-tell").out
    lines = "Site: lingula", "Spread through air spaces: not seen", "Pleural invasion: cannot tell"
    assert "\n".join(lines) in said and "Margins" not in said


def spoil(workspace, table, column, where="1", at=0.5):
    """Overwrite ten bytes of a value in the database's file."""
    sql = f"SELECT CAST({column} AS BLOB) FROM {table} WHERE {where}"
    ((value,),) = workspace.database.query(sql)
    workspace.database.query("VACUUM")
    start = int((len(value) - 10) * at)
    around = value[max(0, start - 30) : start + 40]
    data = workspace.database.path.read_bytes()
    assert data.count(around) == 1
    with workspace.database.path.open("r+b") as file:
        file.seek(data.index(around) + min(start, 30))
        file.write(b"\xff7\x00\xfe" * 2 + b"99")
    workspace.database.query("PRAGMA shrink_memory")


@pytest.mark.parametrize(
    "typed",
    [
        ["70% acinar, 30% solid"],
        ["acinar=70 solid=30"],
        ["70 acinar 30 solid"],
        ["Acinar (70 %) and solid pattern (30 %)."],
        ["acinar - 70%\nsolid: 30.0"],
        ["AC\u00a070 / SO \uff13\uff10\uff05;"],
        ["acinar=70", "solid=30"],
    ],
)
def test_percentages_as_people_type_them(run, case, typed):
    run("case", "S1", *[f"--percent={each}" for each in typed], "--percent", "<5% complex glands")
    case.reload()
    assert {k: v for k, v in case.findings.percent.items() if v} == {2: 70, 5: 30}
    assert case.findings.present_below_5 == (Label.CRIBRIFORM,)


@pytest.mark.parametrize(
    "solid",
    ["<20", ">20", "=<=20", "≤20", "~20", "=-20", "-20", "=20-30", "=20?", "=20,5", "=20.5", ""],
)
def test_unclear_percentages_are_refused(run, case, solid):
    run("case", "S1", "--percent", f"acinar=80, solid{solid}", fails="--percent")
    assert Case.named(case.workspace, "S1").findings.percent is None


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("case --specimen biopsy", "name the case"),
        ("case --remove a.svs S1", "name the case"),
        ("case S1 --include a.svs --exclude a.svs", "both"),
        ("case S1 --looked-for stroma", "not a growth pattern"),
        ("case S1 --remove c.svs", "no slide of this name"),
        ("case S1 --relink a.svs c.svs", "c.svs: no such file"),
        ("case S1 --total-size nan", "total size"),
    ],
)
def test_no_option_is_passed_over(run, case, line, cause):
    before = draft(run)
    run(*line.split(), fails=cause)
    assert draft(run) == before


def test_sizes_that_disagree_with_the_shares_are_queried(run, case):
    assert "--keep-sizes" in run("case", "S1", "--total-size", 22, "--invasive-size", 4.7).err
    run("sign", "S1", "--by", "Dr A", fails="4.7 mm of 22 mm")
    run("case", "S1", "--keep-sizes", "--looked-for", "pap cribriform")
    run("sign", "S1", "--by", "Dr A")
    run("case", "S1", "--invasive-size", 4.8)
    assert [doubt["topic"] for doubt in draft(run)["doubts"]] == ["sizes"]
    run("case", "S1", "--percent", "lepidic=80, acinar=20")
    assert not draft(run)["doubts"]


def test_an_anonymised_slide_is_the_same_slide(run, case, tmp_path):
    before = draft(run)
    original = (tmp_path / "a.svs").read_bytes()
    (tmp_path / "a.svs").write_bytes(original.replace(b"AppMag", b"XxxXxx"))
    (tmp_path / "Smith.svs").write_bytes(original)
    assert len(run("report", "a.svs", "Smith.svs", "--json").json["slides"]) == 1
    assert draft(run) == before


def test_a_lost_slide_can_be_relinked_or_removed(run, case, tmp_path):
    before = draft(run)["areas_mm2"]
    (tmp_path / "a.svs").rename("moved.svs")
    assert "--relink" in run("case", "S1").err
    assert not run("case", "S1", "--relink", "a.svs", "moved.svs").err
    assert draft(run)["areas_mm2"] == before

    samples.block_slide(tmp_path / "moved.svs", seed=7)
    run("case", "S1", "--add", "moved.svs")
    run("case", "S1", "--remove", "moved.svs")
    assert [slide["state"] for slide in draft(run)["slides"]] == ["corrected", "not analysed"]
    (tmp_path / "b.svs").unlink()
    rescan = samples.block_slide(tmp_path / "rescan.svs", seed=8)
    assert "another scan" in run("case", "S1", "--relink", "b.svs", rescan).err
    assert not any(draft(run)["areas_mm2"].values())
    rescan.unlink()
    run("case", "S1", "--remove", "rescan.svs")
    assert [slide["name"] for slide in draft(run)["slides"]] == ["moved.svs"]


def test_one_scan_in_two_cases_is_pointed_out(run, case):
    shutil.copy("a.svs", "other-patient.svs")
    assert "also in case 'S1'" in run("case", "S2", "--add", "other-patient.svs").err
    signed = run("sign", "S1", "--by", "Dr A")
    assert "a.svs: this scan is also in case 'S2'" in signed.err
    assert "S2" not in signed.out and "other-patient" not in signed.out


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have only Unicode names")
def test_a_name_that_is_not_unicode_works_everywhere(run, workspace, tile_model, tmp_path):
    name = os.fsdecode(b"M\xfcller")
    (folder := tmp_path / name).mkdir()
    slide = samples.block_slide(tmp_path / "a.svs").rename(folder / f"{name}.svs")
    (junk := folder / f"{name}2.svs").write_bytes(b"junk")
    model = shutil.copytree(tile_model.folder, tmp_path / f"{name}-model")
    (case := Case.unsaved(workspace, members_at(workspace, folder))).save()
    workspace.author = name
    review = case.members[0].open(workspace)
    review.mapper.use(load_model(model))
    review.paint(rectangle(0, 0, 100, 150), Label.SOLID)
    workspace.set_setting("model", str(model))
    assert workspace.setting("model") == workspace.model_of(review.slide).source == str(model)

    assert r"M\xfcller2.svs" in run("case", name, "--specimen", "resection").out
    run("case", name, "--remove", junk)
    assert [member.path for member in Case.named(workspace, name).members] == [slide]
    assert r"Signed by M\xfcller" in run("sign", name, "--by", name).out
    for suffix in ("pdf", "html", "csv", "txt", "json"):
        run("report", "--case", name, "--out", folder / f"{name}.{suffix}")
    written = json.loads((folder / f"{name}.json").read_bytes())
    assert (written["slides"][0]["name"], written["grade"]) == (r"M\xfcller.svs", 3)


@pytest.mark.parametrize("column", ["data", "details"])
def test_a_damaged_edit_is_named_and_costs_no_other(run, case, column):
    solid = "action = 'Label as solid'"
    spoil(case.workspace, "edits", column, solid, at=0)
    result = run("report", "a.svs", "b.svs", "--json")
    (reason,) = result.json["needs_decision"]
    assert reason.startswith("a.svs: the edit 'Label as solid'") and reason in result.err
    assert (result.json["percent"]["acinar"], result.json["grade"]) == (100, None)
    assert reason in run("export", "a.svs", "--format", "geojson", "--out", "a.geojson").err
    with pytest.raises(UserError, match="cannot be signed yet. a.svs: the edit"):
        signing.sign(case, "Dr A")
    assert reason in run("repair", "a.svs").out
    assert not run("sign", "S1", "--by", "Dr A").err


def test_damaged_findings_and_model_records_are_named(run, case, tile_model):
    case.members[1].open(case.workspace).mapper.use(tile_model)
    spoil(case.workspace, "slides", "model", "model NOT NULL")
    spoil(case.workspace, "cases", "findings")
    assert "S1" in run("case").out
    run("case", "S1", "--mucinous", fails="findings are damaged")
    run("case", "S1", "--exclude", "a.svs")
    findings, model = draft(run)["needs_decision"]
    assert "stated about this case" in findings and "b.svs: the record of its model" in model
    assert run("repair", "--case", "S1").out.count("Given up") == 2
    run("case", "S1", "--specimen", "resection")
    assert not run("sign", "S1", "--by", "Dr A").err


@pytest.mark.parametrize(("at", "named"), [(0.2, "map of"), (1, "map of a.svs")])
def test_a_damaged_signed_picture_costs_only_itself(run, case, at, named):
    text = run("sign", "S1", "--by", "Dr A").out
    ((archive,),) = case.workspace.database.query("SELECT archive FROM sign_offs")
    start = int((len(archive) - 22) * at)
    case.workspace.database.query("DROP TRIGGER sign_offs_stay")
    spoiled = archive[:start] + b"\xff" * 10 + archive[start + 10 :]
    case.workspace.database.query("UPDATE sign_offs SET archive = ?", spoiled)
    result = run("report", "--case", "S1")
    assert result.out == text and f"signed version 1, the {named}" in result.err
    assert named in run("report", "--case", "S1", "--out", "signed.pdf").err


def test_a_damaged_signed_report_is_never_shown_as_signed(run, case):
    run("sign", "S1", "--by", "Dr A")
    run("sign", "S1", "--by", "Dr B", "--reason", "reread")
    case.workspace.database.query("DROP TRIGGER sign_offs_stay")
    regraded = """replace(report, '"grade":2', '"grade":3')"""
    case.workspace.database.query(f"UPDATE sign_offs SET report = {regraded} WHERE version = 1")
    run("report", "--case", "S1", "--version", 1, fails="signed version 1 is damaged")
    assert "Dr B" in run("report", "--case", "S1").out
    assert [report.signature.version for report in signing.signed_reports(case)] == [2]
