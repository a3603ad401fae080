import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import f1_score

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.models.card import Card, TrainingData
from napari_lacpattern.models.model import Model
from napari_lacpattern.models.network import Lattice, Network, soft_vote
from napari_lacpattern.training.evaluation import evaluate
from napari_lacpattern.training.metrics import PatternLists

A, S, N, T = Label.ACINAR, Label.SOLID, Label.NON_TUMOUR, Label.TUMOUR


class ByColour(Network):
    """The red, green and blue of each 8 µm cell vote for the first, second and third class."""

    mpp, block_px, margin_px = 1.0, 128, 0
    runner = SimpleNamespace(device="cpu")

    def __init__(self, classes):
        self.lattice = Lattice(key="colour", classes=classes, cell_um=8, block=16, votes=1)

    def predict(self, pixels, sites):
        colours = pixels[4::8, 4::8, : len(self.lattice.classes)].astype(np.float32)
        return soft_vote(colours / colours.sum(axis=2, keepdims=True), 0)


def model_of(*classes):
    return Model("", "colours", (ByColour(classes),))


def stripes(*pairs):
    """A stripe of 0.0064 mm² for each (label, index of the class that `ByColour` gives it)."""
    labels, answers = (np.tile(np.repeat(row, 80), (80, 1)) for row in zip(*pairs, strict=True))
    return (40 + 200 * np.eye(3, dtype=np.uint8))[answers], labels.astype(np.uint8)


def test_scores_are_those_of_the_labelled_pixels(make_dataset):
    pixels, labels = stripes(*[(A, 0), (A, 1), (S, 1), (N, 2), (N, 0), (0, 1)] * 2)
    labels[:13, 5:200] = N
    result = evaluate(model_of(A, S, N), make_dataset({"a": (pixels, labels)}))
    truth, mapped = labels[labels > 0], np.array([A, S, N])[pixels.argmax(axis=2)][labels > 0]
    assert result.accuracy == pytest.approx((truth == mapped).mean())
    assert list(result.f1) == [A, S, N]
    assert list(result.f1.values()) == pytest.approx(f1_score(truth, mapped, average=None))
    merged = result.as_json()["tumour_vs_non_tumour"]
    assert merged["f1"]["tumour"] == pytest.approx(f1_score(truth != N, mapped != N))


def test_slides_are_pooled_by_area_and_their_images_counted_together(make_dataset):
    fine = make_dataset({"a": stripes((A, 0), (S, 1)), "b": stripes((A, 0))})
    coarse = make_dataset({"c": stripes((A, 1))}, "coarse", mpp=2)
    scores = evaluate(model_of(A, S), [*(replace(f, slide="one") for f in fine), *coarse]).as_json()
    assert [(s["name"], s["accuracy"]) for s in scores["slides"]] == [("a.png", 1), ("c.png", 0)]
    assert scores["accuracy"] == pytest.approx(3 / 7)
    assert scores["auc"]["acinar"] == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("classes", "pairs", "f1"),
    [
        ((A, S, N), [(T, 0), (T, 1), (N, 2), (N, 0)], {N: 2 / 3, T: 0.8}),
        ((N, T), [(A, 1), (S, 1), (N, 0), (N, 1)], {N: 2 / 3, T: 0.8}),
        ((A, S, N), [(T, 0), (T, 1), (A, 0), (N, 0)], {A: 2 / 3, N: 0, T: 1}),
        ((A, N, T), [(A, 2), (A, 0), (T, 2)], {A: 2 / 3, T: 2 / 3}),
    ],
)
def test_tumour_of_unclear_pattern_meets_patterns(make_dataset, classes, pairs, f1):
    result = evaluate(model_of(*classes), make_dataset({"a": stripes(*pairs)}))
    assert result.f1 == pytest.approx(f1)


def test_ranked_pattern_lists_as_worked_by_hand():
    labelled = np.array([[0.75, 0.25, 0, 0, 0, 0], [0, 1, 0, 0, 0, 0], [0, 0, 1, 0, 0, 0]])
    mapped = np.array([[0.5, 0.1, 0.4, 0, 0, 0], [0, 1, 0, 0, 0, 0], [1, 0, 0, 0, 0, 0]])
    lists = PatternLists(labelled, mapped)
    first, second = 2**0.75 - 1, 2**0.25 - 1
    ideal = first + second / np.log2(3)
    assert lists.top(0) == pytest.approx(
        {
            "sensitivity": (1 + 0.5 + 0) / 3,
            "specificity": (0.5 + 1 + 0.5 + 3) / 6,
            "precision": (0.5 + 1 + 0) / 3,
            "ndcg": (first / ideal + 1 + 0) / 3,
        }
    )
    assert lists.top(1)["sensitivity"] == pytest.approx(2 / 3)
    assert lists.top(1)["ndcg"] == pytest.approx(((first + second / 2) / ideal + 1 + 0) / 3)
    assert [curve.auc for curve in lists.curves.values()] == [0.5, 1, 0.25]
    assert lists.kappa == pytest.approx(0.5)


def test_training_slides_are_named_and_undefined_scores_are_null(make_dataset):
    fields = make_dataset({"seen": stripes((A, 0)), "new": stripes((A, 0), (A, 0))})
    data = TrainingData(sources=[fields[1].slide])
    card = Card(kind="dense", name="", classes=(A, S), mpp=1, data=data)
    result = evaluate(replace(model_of(A, S), cards=(card,)), fields)
    assert result.seen_in_training == ["seen.png"]
    assert "training data, so these scores flatter it: seen.png" in result.as_text()
    scores = json.loads(json.dumps(result.as_json(), allow_nan=False))
    assert (scores["auc"], scores["pattern_lists"]["kappa_predominant"]) == ({}, None)


def test_the_plot_is_written_in_a_known_format(make_dataset, tmp_path):
    fields = make_dataset({"a": stripes((A, 0), (S, 1), (N, 1)), "b": stripes((A, 0))})
    result = evaluate(model_of(A, S, N), fields)
    result.plot(tmp_path / "scores.png")
    colours = np.asarray(Image.open(tmp_path / "scores.png"))[..., :3]
    assert (colours == S.rgb).all(axis=2).any()
    with pytest.raises(UserError, match=r"scores\.doc: "):
        result.plot(tmp_path / "scores.doc")


def test_a_failed_block_or_no_label_is_an_error(make_dataset):
    fields = make_dataset({"a": stripes((A, 0), (S, 1)), "blank": stripes((0, 0))})
    with pytest.raises(UserError, match=r"blank\.png: nothing is labelled"):
        evaluate(model_of(A, S), fields[1:])
    broken = model_of(A, S)
    broken.networks[0].predict = lambda pixels, sites: 1 / 0
    with pytest.raises(UserError, match="the model failed"):
        evaluate(broken, fields)
