import json
import shutil

import pytest
import samples
import shapely
from samples import rectangle

from napari_lacpattern.annotations.formats import write_annotations
from napari_lacpattern.app.choice import NO_MODEL
from napari_lacpattern.app.commands import (
    cases,
    editing,
    evidence,
    files,
    learning,
    models,
    reporting,
)
from napari_lacpattern.classes import TUMOUR_CLASSES, Label
from napari_lacpattern.models.kinds.encoder import DEFAULT_ENCODER
from napari_lacpattern.models.model import load_model
from napari_lacpattern.report.case import Case
from napari_lacpattern.review.review import Review

LEFT, RIGHT = rectangle(10, 5, 50, 30), rectangle(10, 50, 50, 75)


def paint(desk, patch, label):
    desk.send(editing.pick, label)
    desk.send(editing.paint, desk.state.review, patch)


def teach(desk):
    desk.app.loader.allow(DEFAULT_ENCODER)
    paint(desk, LEFT, Label.ACINAR)
    paint(desk, RIGHT, Label.SOLID)


def sign(desk, *reason):
    desk.do(cases.state, specimen="resection", percent={Label.ACINAR: 100})
    desk.do(reporting.ask_to_sign, unopened_too=True)
    desk.fill_in("Dr Example", *reason)


def test_a_first_slide_is_offered_models_and_nothing_is_downloaded(desk, slides, monkeypatch):
    monkeypatch.setattr("napari_lacpattern.models.loader.needs_download", lambda source: True)
    desk.do(cases.open_slides, slides[:1])
    assert desk.state.offers_models and desk.state.model is None and not desk.message
    desk.do(models.choose, NO_MODEL)
    assert not desk.state.offers_models
    paint(desk, LEFT, Label.ACINAR)
    paint(desk, RIGHT, Label.SOLID)
    desk.finish()
    assert DEFAULT_ENCODER in desk.message and desk.state.model is None
    desk.answer("Download")
    assert desk.state.has_learned


def test_a_new_slide_does_not_get_the_model_of_the_last_case(desk, workspace, slides, tile_model):
    Review.open(workspace, slides[0]).mapper.use(tile_model)
    desk.do(cases.open_slides, slides[:1])
    desk.do(cases.open_slides, slides[1:2])
    desk.do(reporting.copy_text)
    assert desk.state.model is None and "covers 0%" in desk.state.copied.text


def test_all_that_waits_for_the_analysis_happens(desk, slides, tile_model, tmp_path):
    desk.do(cases.open_slides, slides[:1], tile_model.source)
    desk.send(reporting.export, tmp_path / "a.json")
    desk.send(reporting.copy_text)
    assert desk.state.copied.text == ""
    desk.finish()
    assert json.loads((tmp_path / "a.json").read_text())["coverage"] == 1
    assert "covers 100%" in desk.state.copied.text


def test_every_slide_is_sampled_before_any_is_finished(desk, slides, tile_model):
    desk.send(cases.open_slides, slides, tile_model.source)
    while not any(job.title.startswith("Analysing") for job in desk.state.jobs):
        desk.compute()
        desk.hear()
    assert [slide.not_analysed_mm2 for slide in desk.state.report.slides] == [0, 0, 0]
    assert [slide.state for slide in desk.state.report.slides[1:]] == ["provisional"] * 2
    desk.finish()
    assert {slide.state for slide in desk.state.report.slides} == {"analysed"}


def test_what_waits_for_one_case_is_not_done_to_the_next(desk, slides, tile_model):
    desk.do(cases.open_slides, slides[:1], tile_model.source)
    desk.send(reporting.copy_text)
    desk.send(cases.open_slides, slides[1:])
    desk.finish(-1)
    assert desk.state.report.coverage == 1 and desk.state.copied.text == ""


def test_an_export_asks_before_it_replaces_somebodys_file(desk, slides, tmp_path):
    (path := tmp_path / "A.json").write_text("[]")
    desk.do(cases.open_slides, slides[:1])
    desk.do(reporting.export, path)
    assert path.read_text() == "[]"
    desk.answer("Replace")
    assert json.loads(path.read_text())["case"] == "A"


def test_more_slides_than_were_signed_are_an_amendment_or_a_new_case(desk, workspace, slides):
    desk.do(cases.open_slides, slides[:2])
    sign(desk)
    desk.do(cases.open_slides, slides)
    assert "signed case A" in desk.message and len(Case.all(workspace)) == 1
    desk.answer("New case")
    assert (desk.state.report.case, desk.state.signed) == ("A (2)", ())
    desk.do(cases.open_slides, slides[:1])
    assert len(desk.state.signed) == 1 and "also in the case A (2)" in desk.message


def test_looking_at_a_folder_makes_no_case_and_hides_no_signed_one(desk, workspace, slides):
    desk.do(cases.open_slides, [slides[0].parent])
    assert len(desk.state.members) == 3 and not Case.all(workspace)
    for slide in slides:
        desk.do(cases.open_slides, [slide])
        sign(desk)
    desk.do(cases.open_slides, [slides[0].parent])
    assert "belong to 3 cases" in desk.message and len(Case.all(workspace)) == 3
    desk.do(cases.open_slides, slides[2:])
    assert len(desk.state.members) == len(desk.state.signed) == 1


@pytest.mark.parametrize("has_finished", [False, True])
def test_a_cancelled_import_is_never_applied(desk, workspace, slides, tmp_path, has_finished):
    square = shapely.MultiPolygon([shapely.box(80, 80, 240, 240)])
    write_annotations(path := tmp_path / "a.geojson", "geojson", {Label.SOLID: square}, mpp=1)
    desk.do(cases.open_slides, slides[:1])
    desk.send(files.import_annotations, path)
    desk.app.send(cases.cancel, desk.state.jobs[-1])
    if has_finished:
        desk.compute()
    desk.finish()
    assert not Review.open(workspace, slides[0]).history.edits
    desk.do(files.import_annotations, path)
    assert desk.state.report.areas_mm2[Label.SOLID] > 0


def test_what_is_said_after_learning_keeps_to_the_legend(desk, slides, tile_model):
    desk.do(cases.open_slides, slides[:1], tile_model.source)
    teach(desk)
    desk.do(models.analyse_all)
    before = desk.state.report.percent[Label.SOLID]
    desk.do(learning.learn)
    desk.do(lambda app: app.review.paint(rectangle(0, 0, 60, 60), Label.SOLID))
    assert f"solid {before} → {desk.state.report.percent[Label.SOLID]}%" in desk.message


def test_painting_shows_the_map(desk, slides):
    desk.do(cases.open_slides, slides[:1])
    desk.do(evidence.display, shows_map=False)
    paint(desk, LEFT, Label.SOLID)
    assert desk.state.shows_map


def test_analysing_slides_that_have_no_model_says_so(desk, slides):
    desk.do(cases.open_slides, slides[:2])
    desk.do(models.analyse_all)
    assert desk.message.startswith("No model maps A.svs, B.svs")


def test_the_pointers_readout_goes_with_its_slide(desk, slides):
    desk.do(cases.open_slides, slides[:2])
    paint(desk, LEFT, Label.SOLID)
    desk.do(evidence.hover, (100, 100))
    assert desk.state.pointer.endswith(" mm  ·  Solid, drawn")
    desk.do(cases.step, 1)
    assert desk.state.pointer == ""


def test_every_slide_runs_on_the_one_device(desk, workspace, slides, tile_model, monkeypatch):
    for slide in slides:
        Review.open(workspace, slide).mapper.use(tile_model)
    devices = []

    def load(source, device, **options):
        devices.append(device)
        return load_model(source, device=device, **options)

    monkeypatch.setattr("napari_lacpattern.models.loader.load_model", load)
    desk.send(models.use_device, "cpu")
    desk.do(cases.open_slides, slides)
    assert desk.state.report.coverage == 1 and set(devices) == {"cpu"} and len(devices) >= 3


@pytest.mark.parametrize("order", [0, -1])
def test_the_last_request_wins(desk, slides, tile_model, quick_model, order):
    desk.send(cases.open_slides, slides[:1])
    desk.send(cases.open_slides, slides[1:2])
    desk.finish(order)
    assert desk.state.slide.path == slides[1]
    desk.send(models.choose, quick_model.source)
    desk.send(models.choose, tile_model.source)
    desk.finish(order)
    assert desk.state.model == tile_model.info


def test_undo_takes_back_what_was_learned_while_another_slide_showed(desk, slides, tile_model):
    desk.do(cases.open_slides, slides[:2], tile_model.source)
    teach(desk)
    desk.send(learning.learn)
    for _ in range(2):
        desk.send(cases.step, 1)
    desk.finish(-1)
    assert desk.state.slide.path == slides[0] and desk.state.has_learned
    desk.do(editing.undo)
    assert not desk.state.has_learned and len(desk.state.edits) == 2
    assert {slide.model for slide in desk.state.report.slides} == {tile_model.info.title}
    desk.do(editing.redo)
    assert all("learned" in slide.model for slide in desk.state.report.slides)


def test_another_model_is_asked_about_and_can_be_undone(desk, slides, tile_model, quick_model):
    desk.do(cases.open_slides, slides[:2], tile_model.source)
    teach(desk)
    desk.do(learning.learn)
    desk.do(cases.step, 1)
    before = desk.state.report
    desk.do(models.choose, quick_model.source)
    assert "A.svs loses what it learned" in desk.message and desk.state.report == before
    desk.answer("Change")
    assert {slide.model for slide in desk.state.report.slides} == {quick_model.info.title}
    desk.answer("Undo")
    assert desk.state.report == before


def test_a_model_that_was_retrained_in_place_leaves_the_map(desk, slides, tile_model, tmp_path):
    folder = shutil.copytree(tile_model.folder, tmp_path / "model")
    desk.do(cases.open_slides, slides[:1], str(folder))
    desk.do(models.analyse_all)
    before = desk.state.report
    names = samples.PUBLISHED_CONFIG["class_names"][::-1]
    (folder / "config.json").write_text(
        json.dumps(samples.PUBLISHED_CONFIG | {"class_names": names})
    )
    desk.do(cases.open_slides, slides[:1])
    assert "has changed" in desk.message and desk.state.report == before


def test_a_slide_that_is_far_too_coarse_is_mapped_only_on_request(desk, tile_model, tmp_path):
    desk.do(cases.open_slides, [samples.block_slide(tmp_path / "a.svs", mpp=4)], tile_model.source)
    assert "3 times as coarse" in desk.message and desk.state.model is None
    desk.answer("Map it anyway")
    assert desk.state.model == tile_model.info


@pytest.fixture
def glands(desk, workspace, slides, checkpoint):
    """Three glands, two of them neighbours, on a slide whose model follows structures."""
    review = Review.open(workspace, slides[0])
    review.mapper.use(load_model(checkpoint))
    review.paint(rectangle(0, 0, 60, 80), Label.NON_TUMOUR)
    for left in (5, 22, 60):
        review.paint(rectangle(10, left, 20, left + 10), Label.ACINAR)
    desk.send(cases.open_slides, slides[:1])
    while desk.state.review is None:
        desk.compute()
        desk.hear()
    return desk


def test_a_lasso_around_glands_leaves_their_stroma_unless_asked(glands):
    glands.send(editing.lasso, glands.state.review, rectangle(5, 0, 25, 40))
    assert glands.state.selection.only == TUMOUR_CLASSES
    glands.send(editing.pick, Label.SOLID)
    assert glands.state.report.areas_mm2[Label.SOLID] == pytest.approx(200 * 64e-6)
    glands.send(cases.answer, glands.state.message.answers, "Relabel all tissue")
    assert glands.state.report.areas_mm2[Label.SOLID] == pytest.approx(800 * 64e-6)


def test_a_click_selects_neighbouring_glands(glands):
    glands.send(editing.select_region, (80, 120))
    assert glands.state.selection.patch.mask.sum() == 200
    glands.send(reporting.copy_text, glands.state.report)
    assert "shares are of glands and papillae" in glands.state.copied.text
