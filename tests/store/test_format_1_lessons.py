import shutil

from napari_lacpattern.models.running import runners
from napari_lacpattern.review.mapper import Lesson
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace


def test_a_lesson_of_format_1_gives_its_map_again_from_the_pixels(lab, monkeypatch):
    monkeypatch.setattr(runners, "OnnxRunner", runners.TorchRunner)  # An export costs seconds.
    with Workspace(lab / "workspace") as workspace:
        with Review.open(workspace, "b.svs") as review:
            stored, base = review.cells.copy(), review.mapper.base_prediction().cells.copy()
            (edit,) = (edit for edit in review.history.edits if edit.target == "model")
            assert Lesson.of(edit).id == edit.id and Lesson.of(edit).head.to_bytes() == edit.data
        for store in [*lab.glob("workspace/cache/*/votes-*"), *lab.glob("workspace/cache/*/map-*")]:
            shutil.rmtree(store)
        with Review.open(workspace, "b.svs") as review:
            assert review.mapper.is_unfinished and not review.mapper.finish()
            free = review.tissue & (review.corrections() == 0)
            assert (stored != base)[free].mean() > 0.02
            # Another processor may round a tied vote the other way.
            assert (stored != review.cells)[free].mean() < 0.001


def test_only_a_slide_with_a_lesson_of_format_1_gets_every_vote(lab):
    """Its cache says so, which is all that a cluster's worker or a training is given."""
    with Workspace(lab / "workspace") as workspace, Review.open(workspace, "b.svs") as old:
        assert workspace.cache_of(old.slide).every_vote
        with Review.open(workspace, "a.svs") as new:
            new.history.add(old.mapper.lesson.edit("someone"))
            assert not workspace.cache_of(new.slide).every_vote
