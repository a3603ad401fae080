"""What the first release stored opens whole, with the numbers that it gave."""

import contextlib
import hashlib
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from samples import rectangle

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.handover.packing import pack
from napari_lacpattern.handover.unpacking import unpack
from napari_lacpattern.inference.cache import SlideCache
from napari_lacpattern.models.model import load_model
from napari_lacpattern.models.running import runners
from napari_lacpattern.report import signing
from napari_lacpattern.report.case import Case
from napari_lacpattern.report.document import compile_document
from napari_lacpattern.report.exports.text import as_text
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.reviewed import reviewed_slides
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.slide.slide import Slide
from napari_lacpattern.store import migrations
from napari_lacpattern.study import readers
from napari_lacpattern.training.evaluation import evaluate
from napari_lacpattern.training.fields import dataset_fields

DATABASE = "workspace/reviews.sqlite"


@pytest.fixture
def upgraded(lab):
    with Workspace(lab / "workspace") as workspace:
        yield workspace


@pytest.fixture
def in_torch(monkeypatch):
    """An ONNX export costs many seconds."""
    monkeypatch.setattr(runners, "OnnxRunner", runners.TorchRunner)


def digest(data):
    return hashlib.sha256(data).hexdigest()


def areas(workspace, *paths):
    report = compile_document(Case.pooling(workspace, paths)).report
    return report.model_dump(mode="json")["areas_mm2"]


def sql(statement, *parameters, file=DATABASE):
    with contextlib.closing(sqlite3.connect(file)) as raw, raw:
        return raw.execute(statement, parameters).fetchall()


def dump(file=DATABASE):
    with contextlib.closing(sqlite3.connect(file)) as raw:
        return [raw.execute("PRAGMA user_version").fetchall(), *raw.iterdump()]


def anonymise(path, to=None):
    (to or path).write_bytes(path.read_bytes().replace(b"AppMag", b"YyyYyy"))


def test_the_database_is_backed_up_and_gets_the_present_schema(lab):
    def schema(file):
        names = sql("SELECT type, name FROM sqlite_master ORDER BY name", file=file)
        return names, [sql(f"PRAGMA {kind}_info({name})", file=file) for kind, name in names]

    before = dump()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda folder: Workspace(folder).close(), ["workspace"] * 3 + ["new"]))
    assert dump("workspace/reviews-format-1.sqlite") == before
    assert schema(DATABASE) == schema("new/reviews.sqlite")
    assert sql("PRAGMA user_version") == [(2,)]


def test_a_migration_that_fails_changes_nothing(lab, monkeypatch):
    before = dump()
    (backup := lab / "workspace" / "reviews-format-1.sqlite").mkdir()
    with pytest.raises(UserError, match="cannot write"):
        Workspace("workspace")
    backup.rmdir()
    monkeypatch.setattr(migrations.checksums, "INSERT", "fails at the last step")
    with pytest.raises(UserError, match="cannot open"):
        Workspace("workspace")
    assert dump() == before


def test_corrections_and_what_was_learned_undo_and_redo(upgraded, expected):
    review, steps = Review.open(upgraded, "b.svs"), expected["steps"]
    assert review.slide.mpp == 3.5 and review.mapper.lesson and len(set(steps)) == 5
    assert digest(review.cells) == steps[3] and not review.damage
    review.history.redo()
    for step in reversed(steps):
        assert digest(review.cells) == step
        review.history.undo()


def test_cases_and_sign_offs_are_whole(upgraded, expected):
    case = Case.named(upgraded, "S1")
    assert [member.path.name for member in case.members] == ["b.svs", "faded.svs"]
    for version, signed in enumerate(expected["signed"], 1):
        document = signing.signed_document(case, version)
        assert as_text(document.report) == signed["text"]
        assert {name: digest(data) for name, data in document.files.items()} == signed["files"]
    assert not signing.differs(document.report, compile_document(case).report)
    assert signing.sign(case, "Dr C", "reread").report.areas_mm2 == document.report.areas_mm2


def test_the_model_and_the_data_set_give_the_same_scores(upgraded, lab, expected, in_torch):
    model = load_model("model", device="cpu")
    scores = evaluate(model, dataset_fields(lab / "data")).scores()
    assert model.info.digest == expected["model"]
    assert scores["accuracy"] == pytest.approx(expected["accuracy"], abs=0.002)
    for workspace in (upgraded, Workspace("new")):
        assert model.trained_on <= workspace.fingerprints_of(workspace.open_slide("a.svs"))
        assert not model.trained_on & workspace.fingerprints_of(workspace.open_slide("b.svs"))
    assert model.trained_on <= upgraded.fingerprints_of(upgraded.open_slide("anonymised.svs"))


def test_only_unreviewed_slides_get_the_new_tissue_mask(upgraded, expected, in_torch):
    for name in ("a.svs", "b.svs", "faded.svs"):
        assert areas(upgraded, name) == expected["areas"][name]
    tissue = {name: Review.open(upgraded, name).tissue for name in ("b.svs", "faded.svs")}
    upgraded.cache.clear()
    shutil.rmtree("workspace/masks")
    for name, mask in tissue.items():
        review = Review.open(upgraded, name)
        review.mapper.device = "cpu"
        review.mapper.finish()
        assert np.array_equal(review.tissue, mask)
        assert areas(upgraded, name) == pytest.approx(expected["areas"][name], abs=0.001)
    assert not np.array_equal(Review.open(Workspace("new"), "faded.svs").tissue, mask)
    found = Review.open(upgraded, "unreviewed.svs").totals.tissue_mm2
    assert found == Review.open(Workspace("new"), "unreviewed.svs").totals.tissue_mm2
    assert found != pytest.approx(sum(expected["areas"]["unreviewed.svs"].values()))


def test_a_mask_that_cannot_be_found_again_outlasts_the_cache(lab):
    folder = lab / f"workspace/cache/{Slide('a.svs').released_fingerprint}-4"
    store = SlideCache(folder).store("tissue", 1)
    store.put(misread := np.flipud(store.get()))
    with Workspace("workspace") as workspace:
        for _ in range(2):
            workspace.cache.clear()
            assert np.array_equal(Review.open(workspace, "a.svs").tissue, misread)


@pytest.mark.parametrize("is_opened_first", [True, False])
def test_a_review_survives_anonymising(upgraded, lab, expected, is_opened_first):
    if is_opened_first:
        upgraded.open_slide("b.svs").close()
    anonymise(lab / "b.svs")
    if is_opened_first:  # Then it is found by its pixels alone, wherever it is.
        upgraded.open_slide((lab / "b.svs").rename(lab / "renamed.svs")).close()
    case = Case.named(upgraded, "S1")
    assert not signing.differs(signing.signed_report(case, 2), compile_document(case).report)
    assert areas(upgraded, case.members[0].path) == expected["areas"]["b.svs"]


def test_a_copy_that_is_opened_before_its_original_gets_the_review(upgraded, lab, expected):
    anonymise(lab / "b.svs", lab / "copy.svs")
    window = Review.open(upgraded, "copy.svs")
    case = Case.named(upgraded, "S1")
    assert not signing.differs(signing.signed_report(case, 2), compile_document(case).report)
    assert areas(upgraded, "copy.svs", "b.svs") == expected["areas"]["b.svs"]
    assert not window.is_up_to_date


@pytest.mark.parametrize("first", ["a.svs", "anonymised.svs", None])
def test_two_reviews_of_one_scan_become_one(upgraded, expected, first):
    case = Case.named(upgraded, "Twice")
    if first:
        upgraded.open_slide(first).close()
    assert len(case.members) == 2
    report = compile_document(case).report
    assert len(report.slides) == len(case.members) == 1
    original, copy = (expected["areas"][name] for name in ("a.svs", "anonymised.svs"))
    assert report.areas_mm2[Label.EXCLUDED] == copy["excluded"] > 0
    assert sum(report.areas_mm2.values()) == pytest.approx(sum(original.values()), abs=0.001)
    assert len(reviewed_slides(upgraded, synthetic=True)[0]) == 2
    review = Review.open(upgraded, "anonymised.svs")
    review.history.undo()
    assert areas(upgraded, "a.svs") == original


@pytest.mark.parametrize("has_cache", [True, False])
def test_relinking_gives_a_review_only_to_a_scan_that_it_fits(upgraded, lab, expected, has_cache):
    anonymise(lab / "a.svs", lab / "moved.svs")
    for name in ("a.svs", "anonymised.svs"):
        (lab / name).unlink()
    if not has_cache:
        upgraded.cache.clear()
        shutil.rmtree("workspace/masks")
    case = Case.named(upgraded, "Twice")
    key = case.members[0].key
    assert not upgraded.claim(upgraded.open_slide("b.svs"), key)
    assert not Review.open(upgraded, "moved.svs").corrections().any()
    assert case.relink(key, "moved.svs")
    case.remove(case.members[1].key)
    (slide,) = compile_document(case).report.slides
    assert (slide.name, slide.model_dump(mode="json")["areas_mm2"]) == (
        "moved.svs",
        expected["areas"]["a.svs"],
    )


@pytest.mark.parametrize("last_seen", ["a.svs", "b.svs"])
@pytest.mark.parametrize("has_cache", [True, False])
@pytest.mark.parametrize("order", [("a.svs", "b.svs"), ("b.svs", "a.svs")])
def test_of_two_scans_with_one_fingerprint_only_the_reviewed_one_gets_it(
    lab, monkeypatch, order, has_cache, last_seen
):
    """As with two DICOM slides of one series, the fingerprint is not that of the file."""
    key, series = Slide("a.svs").released_fingerprint, "0" * 32
    sql(
        "UPDATE slides SET fingerprint = ?, path = ? WHERE fingerprint = ?",
        *(series, str(lab / last_seen), key),
    )
    sql("UPDATE edits SET slide = ? WHERE slide = ?", series, key)
    sql("DELETE FROM slides WHERE mpp")
    (lab / f"workspace/cache/{key}-4").rename(lab / f"workspace/cache/{series}-4")
    monkeypatch.setattr(Slide, "released_fingerprint", series)
    if not has_cache:
        shutil.rmtree("workspace/cache")
    with Workspace("workspace") as workspace:
        corrected = {name: Review.open(workspace, name).corrections().any() for name in order}
    assert corrected == {"a.svs": True, "b.svs": False}


def test_looking_stores_nothing(upgraded, lab):
    anonymise(lab / "faded.svs", lab / "unknown.svs")
    before = dump()
    assert upgraded.open_slide("b.svs", remember=False).mpp == 3.5
    for name in ("b.svs", "unknown.svs"):
        review = Review(upgraded, upgraded.open_slide(name, 2, remember=False))
        assert review.slide.mpp == 2 and review.corrections().any() == (name == "b.svs")
    assert dump() == before


def test_what_a_window_of_format_1_still_saves_is_not_taken_for_damage(upgraded, expected):
    sql("DELETE FROM checksums")
    assert areas(upgraded, "b.svs") == expected["areas"]["b.svs"]
    assert len(signing.signed_reports(Case.named(upgraded, "S1"))) == 2


@pytest.mark.parametrize("target", ["labels", "model"])
def test_damage_from_before_the_migration_is_found(lab, target):
    sql("UPDATE edits SET data = substr(data, 11) WHERE target = ?", target)
    review = Review.open(Workspace("workspace"), "b.svs")
    assert len(review.damage) == 1 and len(review.history.edits) == 2
    assert review.paint(rectangle(60, 60, 70, 70), Label.EXCLUDED)


def test_named_readers_inherit_it_and_then_go_their_own_ways(upgraded, expected):
    ann, ben, steps = upgraded.as_reader("Ann"), upgraded.as_reader("Ben"), expected["steps"]
    case = Case.named(ann, "S1")
    assert case.findings == Case.named(upgraded, "S1").findings
    assert not signing.differs(signing.signed_report(case, 2), case.report())
    assert signing.sign(case, "Ann", "reread").report.signature.version == 3
    Review.open(ann, "b.svs").history.undo()
    Review.open(upgraded, "b.svs").history.redo()
    maps = [digest(Review.open(each, "b.svs").cells) for each in (ann, ben, upgraded)]
    assert maps == steps[2:]
    assert [signing.versions(Case.named(each, "S1")) for each in (ben, upgraded)] == [2, 2]


def test_a_name_takes_what_was_added_to_it_and_leaves_it_to_others(upgraded, expected):
    review = Review.open(upgraded, "b.svs")
    review.paint(rectangle(60, 60, 70, 70), Label.EXCLUDED)
    (case := Case.named(upgraded, "S1")).state(mucinous=True)
    signed = [*signing.signed_reports(case), signing.sign(case, "Ann", "reread").report]
    readers.take_unnamed_work(ann := upgraded.as_reader("Ann"))
    assert signing.signed_reports(own := Case.named(ann, "S1")) == signed
    assert not signing.differs(own.report(), signed[-1])
    assert (Review.open(ann, "b.svs").cells == review.cells).all()
    other = Case.named(upgraded.as_reader("Ben"), "S1")
    assert signing.signed_reports(other) == signed[:2]
    assert not signing.differs(other.report(), signed[1])


@pytest.mark.parametrize("is_known", [False, True])
def test_a_case_of_format_1_is_packed_whole(upgraded, lab, is_known):
    pack(case := Case.named(upgraded, "S1"), lab / "S1.zip")
    with Workspace("new", "Ann") as new:
        if is_known:
            Case.pooling(new.as_reader(""), ["b.svs", "faded.svs"])
        copy, notes = unpack(new, lab / "S1.zip")
        assert not notes and not signing.differs(copy.report(), case.report())
        assert signing.signed_reports(copy) == signing.signed_reports(case)
