import csv
import json

import pytest
import samples
import shapely

from napari_lacpattern.annotations.formats import write_annotations
from napari_lacpattern.classes import PATTERNS, Label
from napari_lacpattern.report.case import Case
from napari_lacpattern.study import worklist
from napari_lacpattern.synthetic import draw_slide


def outlines(path, **boxes):
    regions = {Label[k.upper()]: shapely.MultiPolygon([shapely.box(*v)]) for k, v in boxes.items()}
    write_annotations(path, "geojson", regions, mpp=1)
    return path


@pytest.fixture
def annotated(run, tmp_path):
    """A slide that is three quarters acinar and one quarter solid, all of it imported."""
    slide = samples.block_slide(tmp_path / "a.svs")
    halves = outlines(tmp_path / "a.geojson", acinar=(0, 0, 900, 600), solid=(0, 600, 900, 800))
    assert "Imported" in run("import", slide, halves).out
    return slide


def test_the_demo_finds_each_share_within_one_point(run, tmp_path):
    out = tmp_path / "demo"
    assert "synthetic" in run("demo", "--headless", "--out", out).out
    report, truth = json.loads((out / "report.json").read_text()), draw_slide(2).areas_mm2
    for label in PATTERNS:
        share = 100 * truth[label] / sum(truth[pattern] for pattern in PATTERNS)
        assert report["measured_percent"][label.text] == pytest.approx(share, abs=1)
    assert "SYNTHETIC" in (out / "report.txt").read_text() and (out / "map.png").exists()
    real = samples.block_slide(tmp_path / "real.svs")
    run("predict", real, "--model", out / "demo-model", fails="only for drawn slides")


def test_a_pixel_size_is_never_assumed_and_is_remembered(run, tmp_path):
    slide = samples.block_slide(tmp_path / "a.svs", mpp=None)
    facts = run("info", slide, "--json").json
    assert [facts[key] for key in ("width", "height", "mpp", "tissue_mm2")] == [
        1200,
        800,
        None,
        None,
    ]
    run("report", slide, fails="--mpp")
    run("report", slide, "--mpp", "0,5")
    assert run("info", slide, "--json").json["tissue_mm2"] == pytest.approx(0.16, rel=0.05)


def test_info_on_annotations(run, tmp_path):
    facts = run("info", outlines(tmp_path / "a.geojson", solid=(0, 0, 20, 30)), "--json").json
    assert (facts["labels"], facts["skipped"]) == ({"solid": 600}, 0)


def test_a_bad_slide_does_not_stop_a_cohort(run, tile_model, tmp_path):
    (folder := tmp_path / "slides").mkdir()
    good = [samples.block_slide(folder / f"{name}.svs", seed) for seed, name in enumerate("ac")]
    (folder / "b.svs").write_bytes(b"not a slide")
    table = tmp_path / "cohort.csv"
    run("predict", folder, "--model", tile_model.folder, "--out", table, fails="b.svs")
    with table.open(encoding="utf-8-sig") as file:
        assert [row["status"] for row in csv.DictReader(file)] == ["analysed", "failed", "analysed"]
    one, other, both = (run("report", *some, "--json").json for some in (good[:1], good[1:], good))
    assert both["coverage"] == 1 and both["grade"] is None
    assert any("papillary" in reason for reason in both["needs_decision"])
    for name, area in both["areas_mm2"].items():
        assert area == pytest.approx(one["areas_mm2"][name] + other["areas_mm2"][name])

    assert run("cache", "--clear").out.endswith("0.00 GB\n")
    assert run("report", *good, "--json").json["coverage"] == 0
    run("predict", *good)
    assert run("report", *good, "--json").json == both


def test_a_report_needs_no_model(run, annotated, tmp_path):
    report = run("report", annotated, "--json").json
    assert (report["percent"]["acinar"], report["percent"]["solid"]) == (75, 25)
    assert (report["predominant"], report["grade"], report["needs_decision"]) == ("acinar", 3, [])
    run("report", annotated, "--out", tmp_path / "r.TXT")
    assert (tmp_path / "r.TXT").read_text(encoding="utf-8") == run("report", annotated).out


def test_a_case_is_signed_and_amended(run, annotated):
    run("case", "S27-1", "--add", annotated)
    run("sign", "S27-1", "--by", "Dr A", fails="specimen")
    run("case", "S27-1", "--specimen", "Resection", "--total-size", "12,5 mm")
    assert "Signed by Dr A" in run("sign", "S27-1", "--by", "Dr A").out
    run("case", "S27-1", "--percent", "acinar=80, solid=15", fails="95")
    run("case", "S27-1", "--percent", "Acinar 85%; solid=15, MP=<5")
    assert run("report", "--case", "S27-1", "--json").json["grade"] == 3
    run("sign", "S27-1", "--by", "Dr B", fails="reason")
    run("sign", "S27-1", "--by", "Dr B", "--reason", "second opinion")
    latest = run("report", "--case", "S27-1", "--json").json
    assert (latest["grade"], latest["present_below_5"]) == (2, ["micropapillary"])
    assert run("report", "--case", "S27-1", "--version", 1, "--json").json["grade"] == 3
    assert "not the signed report" in run("report", annotated).err


def test_an_import_shows_in_the_worklist(run, workspace, tmp_path):
    (case := Case(workspace, "P1")).add(slide := samples.block_slide(tmp_path / "a.svs"))
    run("import", slide, outlines(tmp_path / "a.geojson", solid=(0, 0, 400, 400)))
    assert [(item.id, item.state) for item in worklist.items(workspace)] == [(case.id, "in review")]


def test_unknown_labels_wait_for_the_user(run, tmp_path):
    slide = samples.block_slide(tmp_path / "a.svs")
    file = outlines(tmp_path / "a.geojson", solid=(0, 0, 400, 400))
    file.write_text(file.read_text().replace('"solid"', '"Region A"'))
    run("import", slide, file, fails="'Region A'")
    run("import", slide, file, "--map", "region a=Papillary")
    assert run("report", slide, "--json").json["areas_mm2"]["papillary"] == 0.16


def test_from_corrections_to_a_scored_model(run, drawn, drawn_path, tmp_path):
    truth, boxes = drawn.truth[4::8, 4::8], {}
    for label in (Label.SOLID, Label.LEPIDIC):
        x, y = samples.heart_of(truth, label)
        boxes[label.text] = (x - 90, y - 90, x + 90, y + 90)
    run("import", drawn_path, outlines(tmp_path / "a.geojson", **boxes))
    data, model = tmp_path / "data", tmp_path / "model"
    run("export", drawn_path, "--format", "dataset", "--out", data)
    run("train", data, "--out", model)
    run("train", data, "--out", model, fails="already exists")
    scores = run("evaluate", drawn_path, "--model", model, "--json").json
    assert scores["accuracy"] > 0.9 and set(scores["f1"]) == {"solid", "lepidic"}
    assert scores["seen_in_training"] == ["drawn.svs"]


def test_slides_of_one_name_are_exported_apart(run, annotated, tmp_path):
    (tmp_path / "other").mkdir()
    twin = samples.block_slide(tmp_path / "other" / "a.svs", seed=1)
    run("import", twin, tmp_path / "a.geojson")
    run("export", annotated, twin, "--format", "ASAP", "--out", tmp_path / "out")
    assert len(list((tmp_path / "out").glob("a-*.xml"))) == 2


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("info gone.svs", "gone.svs: no such file"),
        ("info notes.txt", "notes.txt: not an annotation file"),
        ("info a.svs --mpp 40x", "40x"),
        ("predict a.svs --model ./nothing", "no such model folder"),
        ("predict a.svs --votes 3", "--votes"),
        ("predict a.svs --out a.svs", "must end in .csv"),
        ("case S1 --add a.svs --percent AC=20,acinar=70,solid=30", "acinar=70"),
        ("predict empty", "no slides"),
        ("report a.svs --out r.docx", "r.docx"),
        ("report --case nobody", "nobody"),
        ("export a.svs --format geojson --out b.geojson", "nothing to export"),
        ("export a.svs --format svg --out b", "svg"),
        ("import a.svs notes.txt", "notes.txt"),
        ("train a.svs --out m", "no corrections"),
        ("train a.svs --out m --recipe vgg", "vgg"),
        ("evaluate empty --model m", "empty"),
        ("view gone.svs", "gone.svs"),
        ("info a.svs --workspace notes.txt", "notes.txt"),
    ],
)
def test_bad_input_is_one_line_with_its_cause(run, tmp_path, monkeypatch, line, cause):
    monkeypatch.chdir(tmp_path)
    samples.block_slide(tmp_path / "a.svs")
    (tmp_path / "notes.txt").write_text("hello")
    (tmp_path / "empty").mkdir()
    assert run(*line.split(), fails=cause).out == ""


def test_a_file_that_is_cut_short_is_mapped_only_in_part(run, tile_model, tmp_path):
    cut = samples.write_slide(tmp_path / "cut.svs", samples.stained((2000, 800)), downsamples=(1,))
    with cut.open("r+b") as file:
        file.truncate(cut.stat().st_size // 2)
    run("predict", cut, "--model", tile_model.folder, fails="cut.svs")
    report = run("report", cut, "--json").json
    assert 0 < report["coverage"] < 1 and "of tissue" in report["needs_decision"][0]


def test_an_export_never_replaces_a_slide(run, annotated):
    before = annotated.read_bytes()
    run("export", annotated, "--format", "geojson", "--out", annotated, fails="not replaced")
    assert annotated.read_bytes() == before


def test_a_pixel_size_for_several_slides_is_for_those_that_lack_one(run, annotated, tmp_path):
    bare = samples.block_slide(tmp_path / "b.svs", seed=1, mpp=None)
    slides = run("report", annotated, bare, "--mpp", "0.5", "--json").json["slides"]
    assert [slide["mpp"] for slide in slides] == [1, 0.5]


def test_a_folder_may_be_partly_reviewed(run, annotated, quick_model, tmp_path):
    samples.block_slide(tmp_path / "0.svs", seed=1)
    assert "0.svs" in run("export", tmp_path, "--format", "asap", "--out", tmp_path / "out").err
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["a.xml"]
    scores = run("evaluate", tmp_path, "--model", quick_model.folder, "--json").json
    assert [slide["name"] for slide in scores["slides"]] == ["a.svs"]


def test_a_dicom_set_is_one_slide_of_a_cohort(run, shared_data, tile_model):
    command = ["predict", shared_data / "slides" / "dicom", "--model", tile_model.folder, "--json"]
    assert len(run(*command).json["slides"]) == 1
