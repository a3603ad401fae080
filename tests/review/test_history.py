import shutil
import sqlite3
import tempfile

import numpy as np
import pytest
import samples
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from samples import rectangle

from napari_lacpattern.classes import CLASSES, Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.inference.cells import State
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.store.database import NotSavedError

areas = st.builds(
    lambda top, left, height, width: rectangle(top, left, top + height, left + width),
    *(st.integers(low, high) for low, high in [(0, 150), (0, 250), (1, 100), (1, 130)]),
)
classes = st.sampled_from(CLASSES)
steps = st.one_of(
    st.tuples(st.just("paint"), areas, classes, st.none() | classes),
    st.tuples(st.sampled_from(["revert", "accept", "add_tissue"]), areas),
    st.tuples(st.sampled_from(["undo", "undo", "redo", "reopen"])),
)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(steps, min_size=8, max_size=25))
def test_any_story_matches_plain_arrays(mapped, quick_model, story):
    with tempfile.TemporaryDirectory() as folder, Workspace(folder) as workspace:
        shutil.copytree(
            mapped.workspace.cache.folder,
            workspace.cache.folder,
            ignore=shutil.ignore_patterns("features-*"),
        )
        review = Review.open(workspace, mapped.slide.path)
        review.mapper.use(quick_model)
        past, future = [(np.zeros(review.grid.shape, np.uint8), mapped.tissue.copy())], []

        def expected():
            cells, tissue = past[-1]
            return np.where(cells, cells, review.mapper.prediction.cells * tissue)

        for verb, *arguments in story:
            cells, tissue = (plane.copy() for plane in past[-1])
            shown, inside = expected() & 15, np.zeros(review.grid.shape, bool)
            if arguments:
                inside[arguments[0].box.slices] = True
            if verb == "paint":
                patch, label, only = arguments
                review.paint(patch, label, only=only)
                cells[inside & tissue & ((shown == only) | (only is None))] = State.DRAWN | label
            elif arguments:
                getattr(review, verb)(arguments[0])
                if verb == "accept":
                    vouched = inside & (cells == 0) & (shown > 0)
                    cells[vouched] = State.ACCEPTED | shown[vouched]
                cells[inside & (verb == "revert")] = 0
                tissue |= inside & (verb == "add_tissue")
            elif verb == "reopen":
                review = Review.open(workspace, mapped.slide.path)
            else:
                getattr(review.history, verb)()
                if verb == "undo" and len(past) > 1:
                    future.append(past.pop())
                elif verb == "redo" and future:
                    past.append(future.pop())
            if arguments and ((cells != past[-1][0]).any() or (tissue != past[-1][1]).any()):
                past, future = [*past, (cells, tissue)], []

            assert np.array_equal(review.cells, expected())
            recount = {c: (expected() & 15 == c).sum() * 64e-6 for c in CLASSES}
            assert review.totals.areas_mm2 == pytest.approx(recount)


def test_edits_are_clipped_to_tissue_and_say_who_and_when(blank):
    blank.workspace.author = "Müller"
    assert blank.paint(rectangle(0, 50, 100, 150), Label.SOLID)
    assert blank.totals.areas_mm2[Label.SOLID] == pytest.approx(0.32, rel=0.03)
    assert not blank.paint(rectangle(0, 120, 100, 150), Label.SOLID)
    (edit,) = Review.open(blank.workspace, blank.slide.path).history.edits
    assert (edit.author, edit.action, edit.time[:2]) == ("Müller", "Label as solid", "20")


def test_the_model_never_overwrites_a_correction(blank, tile_model):
    blank.paint(rectangle(10, 10, 30, 30), Label.CRIBRIFORM)
    blank.mapper.use(tile_model)
    blank.mapper.finish()
    assert blank.totals.coverage == 1
    assert blank.totals.areas_mm2[Label.CRIBRIFORM] == 0.0256


def test_two_windows_keep_both_their_edits_and_undo_only_their_own(blank):
    other = Review.open(Workspace(blank.workspace.folder), blank.slide.path)
    blank.paint(rectangle(0, 0, 20, 20), Label.SOLID)
    other.paint(rectangle(10, 10, 30, 30), Label.ACINAR)
    blank.history.undo()
    assert blank.history.undo() is None
    other.history.sync()
    for review in (blank, other, Review.open(blank.workspace, blank.slide.path)):
        assert {c for c, mm2 in review.totals.areas_mm2.items() if mm2} == {Label.ACINAR}
        assert review.totals.areas_mm2[Label.ACINAR] == 0.0256


def test_a_review_follows_its_slide_and_not_its_name(blank, tmp_path):
    blank.paint(rectangle(0, 0, 20, 20), Label.SOLID)
    moved = blank.slide.path.rename(tmp_path / "renamed.svs")
    samples.block_slide(blank.slide.path, seed=1)
    assert Review.open(blank.workspace, moved).corrections().any()
    assert not Review.open(blank.workspace, blank.slide.path).corrections().any()


def test_correcting_the_pixel_size_keeps_corrections_on_their_tissue(blank):
    blank.paint(rectangle(20, 40, 60, 80), Label.SOLID)
    Review.open(blank.workspace, blank.slide.path, "0,5")
    halved = Review.open(blank.workspace, blank.slide.path)
    expected = np.zeros((50, 75), np.uint8)
    expected[10:30, 20:40] = Label.SOLID
    assert np.array_equal(halved.corrections(), expected)
    assert np.array_equal(Review.open(blank.workspace, blank.slide.path, 1).cells, blank.cells)


@pytest.mark.parametrize(
    ("fault", "repair", "cause"),
    [
        ("max_page_count = 1", "max_page_count = 99999", "full"),
        ("query_only = 1", "query_only = 0", "readonly"),
    ],
)
def test_edits_that_cannot_be_saved_are_told_at_once_and_kept(blank, fault, repair, cause):
    database = blank.workspace.database
    database.query(f"PRAGMA {fault}")
    noise = np.random.default_rng(0).integers(1, 11, (100, 100), dtype=np.uint8)
    with pytest.raises(NotSavedError, match=cause):
        blank.correct("Noise", rectangle(0, 0, 100, 100), noise, State.DRAWN)
    with pytest.raises(NotSavedError):
        blank.paint(rectangle(0, 0, 9, 9), Label.SOLID)
    assert blank.totals.coverage > 0.98 and database.has_unsaved
    database.query(f"PRAGMA {repair}")
    database.flush()
    reopened = Review.open(Workspace(blank.workspace.folder), blank.slide.path)
    assert np.array_equal(reopened.cells, blank.cells)


def test_a_workspace_from_a_newer_version_is_refused_untouched(tmp_path):
    with sqlite3.connect(file := tmp_path / "reviews.sqlite") as connection:
        connection.execute("PRAGMA user_version = 99")
    before = file.read_bytes()
    with pytest.raises(UserError, match="newer"):
        Workspace(tmp_path)
    assert file.read_bytes() == before and list(tmp_path.iterdir()) == [file]


def test_the_cache_is_capped_features_first_and_corrections_stay(mapped, blank):
    workspace = mapped.workspace
    mapped.paint(rectangle(100, 100, 120, 120), Label.EXCLUDED)
    workspace.cache.trim(0.002)
    assert workspace.cache.size < 2e6
    assert Review.open(workspace, mapped.slide.path).totals.coverage == 1
    workspace.cache.clear()
    cleared = Review.open(workspace, mapped.slide.path)
    assert cleared.totals.coverage < 0.01
    assert np.array_equal(cleared.corrections(), mapped.corrections())


def test_a_model_that_has_changed_is_not_swapped_in_silently(blank, tile_model, tmp_path):
    from napari_lacpattern.models.model import load_model

    blank.mapper.use(load_model(shutil.copytree(tile_model.folder, tmp_path / "m")))
    shutil.rmtree(tmp_path / "m")
    samples.save_as_wsinfer(samples.tiny_classifier(), tmp_path / "m", patch_size_pixels=400)
    with pytest.raises(UserError, match="has changed"):
        Review.open(blank.workspace, blank.slide.path).mapper.finish()
