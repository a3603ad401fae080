import csv
import io
import json
import shutil
import sqlite3
from html import escape

import numpy as np
import pypdf
import pytest
import samples
import tifffile
from PIL import Image
from samples import rectangle

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.report import signing
from napari_lacpattern.report.case import Case, members_at
from napari_lacpattern.report.document import compile_document
from napari_lacpattern.report.exports import EXPORTS, write_report
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace

ALL = rectangle(0, 0, 100, 150)


@pytest.fixture
def case(workspace, tmp_path):
    """Two acinar slides and a solid one, of equal size."""
    paths = [samples.block_slide(tmp_path / f"{name}.svs", seed) for seed, name in enumerate("abc")]
    for path, label in zip(paths, [Label.ACINAR, Label.ACINAR, Label.SOLID], strict=True):
        Review.open(workspace, path).paint(ALL, label)
    case = Case.unsaved(workspace, members_at(workspace, paths))
    case.state(specimen="resection")
    return case


def result(case):
    return compile_document(case).report


def rendered(document, folder):
    for suffix in EXPORTS:
        write_report(document, folder / f"report{suffix}")
    pages = pypdf.PdfReader(folder / "report.pdf").pages
    texts = {s: (folder / f"report{s}").read_text("utf-8-sig") for s in EXPORTS if s != ".pdf"}
    return texts | {".pdf": "\n".join(page.extract_text() for page in pages)}


def test_a_slide_added_twice_counts_once_and_can_be_excluded(case, tmp_path):
    case.add([shutil.copy(tmp_path / "c.svs", tmp_path / "copy.svs"), tmp_path])
    assert len(case.members) == 3 and result(case).percent[Label.SOLID] == 35
    case.include(case.members[2].key, False)
    reopened = Case.holding(case.workspace, members_at(case.workspace, tmp_path / "a.svs"))[0]
    assert reopened.id == case.id and result(reopened).percent[Label.SOLID] == 0


@pytest.mark.parametrize(
    ("fault", "state"), [("gone", "missing"), ("junk", "failed"), ("other", "failed")]
)
def test_a_lost_slide_is_never_left_out_silently(case, tmp_path, fault, state):
    kept = (tmp_path / "c.svs").rename(tmp_path / "elsewhere.svs")
    if fault == "junk":
        (tmp_path / "c.svs").write_bytes(b"junk")
    elif fault == "other":
        samples.block_slide(tmp_path / "c.svs", seed=9)
    report = result(case)
    assert report.slides[2].state == state and report.grade is None
    assert "c.svs" in report.needs_decision[0]
    with pytest.raises(UserError, match="cannot be signed"):
        signing.sign(case, "Dr A")
    case.add([kept])
    assert len(case.members) == 3 and result(case).grade == 3


def test_nothing_done_afterwards_changes_what_was_signed(case, tmp_path, tile_model):
    before = rendered(signing.sign(case, "Dr A"), tmp_path)
    assert not signing.differs(signing.signed_reports(case)[0], result(case))
    review = case.members[2].open(case.workspace)
    signed_cells = review.cells.copy()
    review.revert(ALL)
    review.mapper.use(tile_model)
    review.mapper.finish()
    case.state(
        percent={"lepidic": 60, "acinar": 40},
        looked_for=["papillary", "cribriform"],
        mucinous=False,
    )
    assert signing.differs(signing.signed_reports(case)[0], result(case))
    with pytest.raises(UserError, match="needs a reason"):
        signing.sign(case, "Dr B")
    amended = signing.sign(case, "Dr B", "second opinion").report
    assert (amended.grade, amended.signature.version) == (1, 2)
    assert amended.slides[2].model_hash == tile_model.info.digest

    case.workspace.cache.clear()
    for member in case.members:
        member.path.unlink()
    first = signing.signed_document(case, 1)
    assert rendered(first, tmp_path) == before
    assert "provisional" not in before[".pdf"].lower() and "Signed by Dr A" in before[".pdf"]
    frozen = Image.open(io.BytesIO(first.files[f"cells-{case.members[2].key}.png"]))
    assert np.array_equal(frozen, signed_cells)
    with (
        pytest.raises(sqlite3.IntegrityError),
        sqlite3.connect(case.workspace.database.path) as raw,
    ):
        raw.execute("UPDATE sign_offs SET report = ''")


def test_only_what_the_pathologist_saw_is_signed(case):
    seen = result(case)
    case.members[0].open(case.workspace).paint(ALL, Label.SOLID)
    with pytest.raises(UserError, match="just changed"):
        signing.sign(case, "Dr A", seen=seen)
    case.state(specimen=None)
    with pytest.raises(UserError, match="specimen"):
        signing.sign(case, "Dr A")
    assert not signing.signed_reports(case)


def test_unsigned_exports_say_provisional_and_research_use(case, tmp_path):
    texts = rendered(compile_document(case, illustrated=True), tmp_path)
    for suffix, text in texts.items():
        assert "provisional" in text.lower() and "research use" in text, suffix
    rows = list(csv.DictReader(io.StringIO(texts[".csv"])))
    assert [row["row"] for row in rows] == ["slide"] * 3 + ["pooled"]
    assert (rows[3]["solid_percent"], rows[3]["grade"], rows[0]["grade"]) == ("35", "3", "")
    assert float(rows[3]["acinar_mm2"]) == pytest.approx(
        sum(float(r["acinar_mm2"]) for r in rows[:3])
    )
    assert texts[".html"].count("data:image/jpeg") == 5 and 'src="http' not in texts[".html"]


@pytest.mark.parametrize("name", ["=1+1", "<b>", "Müller/李", '#panic("x") *a* {{7*7}}'])
def test_names_stay_text_in_every_export(case, tmp_path, name):
    file_name = name.replace("/", " ") + ".svs"
    case.add([(tmp_path / "a.svs").rename(tmp_path / file_name)])
    case.rename(name)
    texts = rendered(signing.sign(case, name), tmp_path)
    assert json.loads(texts[".json"])["signature"]["name"] == name
    assert f"Case: {name}" in texts[".txt"]
    assert f"<h1>{escape(name).replace('&quot;', '&#34;')}</h1>" in texts[".html"]
    assert "<b>" not in texts[".html"]
    assert f"Signedby{name}".replace(" ", "") in "".join(texts[".pdf"].split())
    row = next(csv.DictReader(io.StringIO(texts[".csv"])))
    assert (row["case"], row["slide"]) == tuple(
        "'" * name.startswith("=") + n for n in (name, file_name)
    )


def test_the_label_image_is_in_no_export(workspace, tmp_path):
    path = samples.block_slide(tmp_path / "labelled.svs")
    label = np.full((300, 300, 3), (0, 255, 0), np.uint8)
    tifffile.imwrite(
        path, label, append=True, description="Aperio\nlabel 300x300", metadata=None, subfiletype=1
    )
    Review.open(workspace, path).paint(ALL, Label.SOLID)
    files = compile_document(Case.pooling(workspace, [path]), illustrated=True).files
    assert len(files) == 2
    for picture in files.values():
        pixels = np.asarray(Image.open(io.BytesIO(picture)), int)
        assert (pixels[..., 1] - pixels[..., 0]).max() < 60


def test_two_windows_on_a_new_slide_share_one_case(workspace, tmp_path):
    slide = samples.block_slide(tmp_path / "a.svs")
    first, second = (Case.unsaved(w, members_at(w, slide)) for w in (workspace, Workspace()))
    first.state(specimen="biopsy", looked_for=[Label.PAPILLARY])
    second.state(total_size_mm=12)
    (case,) = Case.all(workspace)
    assert (case.findings.specimen, case.findings.total_size_mm) == ("biopsy", 12)
    case.add([samples.block_slide(tmp_path / "b.svs", seed=1)])
    assert not case.findings.looked_for


@pytest.mark.parametrize(
    "change",
    [
        lambda case: case.state(prior_therapy=True),
        lambda case: case.rename("Another"),
        lambda case: case.remove(case.members[2].key),
        lambda case: case.include(case.members[2].key, False),
        lambda case: case.members[0].open(case.workspace).paint(ALL, Label.SOLID),
        lambda case: case.workspace.open_slide(case.members[0].path, 0.5),
    ],
)
def test_a_change_during_signing_stays_and_stops_it(case, change):
    other, after = Case(Workspace(), case_id=case.id), []

    def progress(task, done, total):
        if done == total and not after:
            change(other)
            after.append(result(other))

    with pytest.raises(UserError, match="just changed"):
        signing.sign(case, "Dr A", progress=progress)
    assert [result(case)] == after and not signing.versions(case)


def test_a_ruler_line_follows_the_pixel_size(case):
    workspace, member = case.workspace, case.members[0]
    case.measure_invasive(member.open_slide(workspace), (100, 100), (580, 740))
    assert (result(case).invasive_size_mm, result(case).invasive_size_method) == (0.8, "measured")
    workspace.open_slide(member.path, 2).close()
    assert result(case).invasive_size_mm == 1.6
    case.state(total_size_mm=1)
    assert "more than the total" in result(case).needs_decision[-1]
    case.include(member.key, False)
    assert result(case).invasive_size_mm is None
    assert "not counted" in result(case).needs_decision[-1]
    case.state(invasive_size_mm=1)
    case.include(member.key, True)
    assert (result(case).invasive_size_mm, result(case).doubts) == (1, [])


def test_pooling_takes_strings_and_every_scene(workspace, tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "two.ome.tif", ome=True) as tiff:
        for seed in range(2):
            size = {"PhysicalSizeX": 1, "PhysicalSizeY": 1}
            tiff.write(samples.stained((512, 512), seed), tile=(256, 256), metadata=size)
    for paths in ([str(path)], str(path), [tmp_path, path]):
        names = [slide.name for slide in result(Case.pooling(workspace, paths)).slides]
        assert names == ["two.ome.tif", "two.ome.tif#2"]
    case = Case.unsaved(workspace, members_at(workspace, path))
    assert not case.scenes_left_out()
    case.remove(case.members[1].key)
    assert case.scenes_left_out() == [tmp_path / "two.ome.tif#2"]
