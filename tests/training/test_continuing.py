"""Training that goes on from a model."""

import numpy as np
import pytest
import samples
import torch

import napari_lacpattern as lac
from napari_lacpattern.classes import PATTERNS, Label
from napari_lacpattern.demo import drawn_field
from napari_lacpattern.errors import UserError
from napari_lacpattern.models.model import load_model
from napari_lacpattern.synthetic import draw_slide
from napari_lacpattern.training import continuing
from napari_lacpattern.training.crops import Crops
from napari_lacpattern.training.evaluation import evaluate
from napari_lacpattern.training.loop.continued import method_for
from napari_lacpattern.training.recipes import Options, train


def silent(*_):
    pass


def test_corrections_of_one_pattern_teach_it_and_cost_no_other(
    workspace, drawn, drawn_path, tmp_path
):
    """The model has never seen papillary, and only that is corrected."""
    first = draw_slide(1, size_um=(2560, 1700))
    first.truth[first.truth == Label.PAPILLARY] = 0
    start = load_model(samples.fit_quick_model(first, tmp_path / "start"))
    with lac.Review.open(workspace, drawn_path) as review:
        papillary = samples.largest_piece(drawn.truth[4::8, 4::8] == Label.PAPILLARY)
        review.paint(papillary, Label.PAPILLARY)
    model = lac.train(str(drawn_path), tmp_path / "new", workspace=workspace, start=start)
    other = [drawn_field(draw_slide(3, size_um=(2560, 1700)), tmp_path / "other.svs")]
    before, after = (evaluate(each, other).f1 for each in (start, model))
    assert before[Label.PAPILLARY] == 0 and after[Label.PAPILLARY] > 0.5
    assert all(after[label] > score - 0.03 for label, score in before.items())
    assert start.info.lacks == (Label.PAPILLARY,) and not model.info.lacks
    assert model.trained_on > start.trained_on

    again = lac.train(drawn_path, tmp_path / "again", workspace=workspace, start=model)
    assert len(again.networks) == len(model.networks) == 2


@pytest.fixture
def stroke(make_dataset, cut):
    """One thin stroke of a class that no model here knows, on tissue that has no other label."""
    pixels, labels = cut(Label.SOLID, 96)
    labels[:], labels[32:64] = 0, Label.MUCINOUS
    return make_dataset({"a": (pixels, labels)}, name="stroke")


@pytest.mark.parametrize("kind", ["anorak", "dense", "tile"])
def test_all_weights_start_from_the_models_answers(
    kind, stroke, checkpoint, three_slides, tiny_encoder, tmp_path
):
    source = checkpoint if kind == "anorak" else tmp_path / "start"
    if kind != "anorak":
        options = {"encoder": tiny_encoder} if kind == "dense" else {"recipe": "googlenet"}
        train(three_slides, source, Options(epochs=1, batch_size=2, validation=0, **options))
    start = load_model(source, votes=1)
    method = method_for(start, Options("finetune"))
    fields = continuing.holding(start, stroke, silent)
    crops = Crops(fields, method.cropping(()), tmp_path, silent, start.info.classes)
    method.build(crops, silent)
    pixels, shares = crops.batch(2, np.random.default_rng(0))
    held = np.delete(shares, crops.classes.index(Label.MUCINOUS), axis=1)
    assert 0 < held.max() <= 0.1 + 1e-6
    assert crops.classes == tuple(sorted({*start.info.classes, Label.MUCINOUS}))

    method.module.train()
    with torch.no_grad():
        ours = method.module(torch.from_numpy(pixels).float()).numpy()
    (network,) = start.networks
    if kind == "dense":
        assert ours.shape[1] == 3
        method.save(tmp_path / "saved", name="saved")
        head = load_model(tmp_path / "saved").networks[0].head
        assert head.weight[..., :2] == pytest.approx(network.head.weight, rel=1e-3, abs=1e-5)
    else:
        theirs = network.runner.fetch(network.runner(pixels))
        known = ours[:, [crops.classes.index(label) for label in start.cards[0].classes]]
        assert torch.tensor(known).softmax(1).numpy() == pytest.approx(theirs, abs=1e-4)


def test_anorak_goes_on_as_anorak_and_a_thin_stroke_is_not_enough(stroke, checkpoint, tmp_path):
    options = Options("finetune", epochs=1, batch_size=2, start=str(checkpoint))
    train(stroke, tmp_path / "new", options)
    start, model = load_model(checkpoint).info, load_model(tmp_path / "new").info
    assert model.digest != start.digest and model.classes == (*start.classes, Label.MUCINOUS)
    assert (model.outlines, model.smallest_mm2) == (start.outlines, start.smallest_mm2)
    assert model.scant == (Label.MUCINOUS,) and not model.lacks


def test_a_pattern_with_too_few_labels_is_still_lacking(three_slides, tiny_encoder, tmp_path):
    train(three_slides, tmp_path / "new", Options(encoder=tiny_encoder))
    info = load_model(tmp_path / "new").info
    assert Label.SOLID in info.classes and info.lacks == PATTERNS


@pytest.mark.parametrize(
    ("recipe", "cause"), [("finetune", "use the quick recipe"), ("deeplab", "starts afresh")]
)
def test_what_cannot_go_on_is_refused(stroke, tile_model, tmp_path, recipe, cause):
    with pytest.raises(UserError, match=cause):
        train(stroke, tmp_path / "new", Options(recipe, start=tile_model.source))
