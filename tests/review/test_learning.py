from dataclasses import replace

import numpy as np
import pytest
import samples
from samples import heart_of, rectangle

from napari_lacpattern.classes import PATTERNS, Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.inference.cells import State
from napari_lacpattern.models.model import load_model
from napari_lacpattern.report.attention import next_to_check
from napari_lacpattern.report.measures import measure
from napari_lacpattern.review import regions
from napari_lacpattern.review.learning import learn, save_model
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.second_look import second_look
from napari_lacpattern.review.workspace import Workspace


@pytest.fixture
def truth(drawn):
    return drawn.truth[4::8, 4::8]


def dab(review, truth, label, radius_um=110):
    review.paint(review.grid.stroke([heart_of(truth, label)], radius_um), label)


def agreement(review, truth, where=None):
    where = truth > 0 if where is None else where
    return (review.labels() == truth)[where & (review.corrections() == 0)].mean()


def test_a_dab_of_each_class_makes_a_first_map_from_no_model(mapped, truth):
    mapped.mapper.use(None)
    dab(mapped, truth, Label.SOLID)
    with pytest.raises(UserError, match="at least two classes"):
        learn(mapped)
    for label in (*PATTERNS, Label.NON_TUMOUR):
        dab(mapped, truth, label)
    drawn = mapped.corrections()
    learn(mapped)
    mapped.mapper.finish()
    assert agreement(mapped, truth) > 0.7
    assert np.array_equal(mapped.labels()[drawn > 0], drawn[drawn > 0])


def test_learning_is_one_step_that_survives_a_restart(mapped, truth):
    mapped.paint(mapped.grid.stroke([heart_of(truth, Label.SOLID)], 150), Label.MUCINOUS)
    before = mapped.cells.copy()
    learn(mapped)
    after = mapped.cells.copy()
    assert mapped.totals.coverage == 1 and (after != before).any()
    reopened = Review.open(mapped.workspace, mapped.slide.path)
    assert np.array_equal(reopened.cells, after)
    reopened.history.undo()
    assert np.array_equal(reopened.cells, before)
    reopened.history.redo()
    mapped.workspace.cache.clear()
    again = Review.open(mapped.workspace, mapped.slide.path)
    again.mapper.finish()
    assert np.array_equal(again.cells, after)


def test_correcting_one_class_does_not_flood_the_slide(mapped, truth):
    before = mapped.labels()
    mapped.paint(mapped.grid.stroke([heart_of(truth, Label.ACINAR)], 80), Label.SOLID)
    learn(mapped)
    elsewhere = (truth > 0) & (truth != Label.ACINAR)
    assert (mapped.labels() != before)[elsewhere].mean() < 0.04


def test_it_adds_a_class_that_a_tile_model_lacks_and_can_be_saved(
    mapped, truth, tile_model, tmp_path
):
    mapped.mapper.use(tile_model)
    mapped.mapper.finish()
    assert measure(mapped).model_lacks == (Label.PAPILLARY, Label.CRIBRIFORM)
    dab(mapped, truth, Label.PAPILLARY, 200)
    learn(mapped)
    assert measure(mapped).model_lacks == (Label.CRIBRIFORM,)
    assert agreement(mapped, truth, truth == Label.PAPILLARY) > 0.5
    assert (mapped.labels()[truth == Label.SOLID] == Label.PAPILLARY).mean() < 0.05

    save_model(mapped, tmp_path / "saved")
    saved = load_model(tmp_path / "saved")
    assert saved.info.digest == mapped.mapper.info.digest
    other = Review.open(Workspace(tmp_path / "other"), samples.block_slide(tmp_path / "b.svs"))
    other.mapper.use(saved)
    assert not other.mapper.finish() and other.totals.coverage == 1


def test_excluded_tissue_is_not_learned(mapped):
    mapped.paint(rectangle(100, 100, 150, 150), Label.EXCLUDED)
    with pytest.raises(UserError, match="too little to learn"):
        learn(mapped)


def test_not_this_walks_down_the_models_ranking(mapped, truth):
    point = heart_of(truth, Label.SOLID)
    region = regions.region_at(mapped, point)
    shares = regions.mean_probabilities(mapped, region)
    ranking = sorted(shares, key=shares.get, reverse=True)
    assert ranking[0] is Label.SOLID is next(iter(regions.probabilities_at(mapped, point)))
    assert [regions.take_next_class(mapped, region) for _ in range(2)] == ranking[1:3]
    assert (mapped.labels(region.box)[region.mask] == ranking[2]).all()


def test_a_second_look_changes_nothing_until_it_is_accepted(mapped, truth, tile_model):
    area = mapped.grid.stroke([heart_of(truth, Label.SOLID)], 60)
    before = mapped.cells.copy()
    thorough = second_look(mapped, area)
    assert (thorough.labels[thorough.patch.mask] == Label.SOLID).all()
    proposal = second_look(mapped, area, tile_model)
    assert np.array_equal(mapped.cells, before)
    proposal.accept(mapped)
    assert np.array_equal(
        mapped.cells[area.box.slices][area.mask], State.ACCEPTED | proposal.labels[area.mask]
    )


def test_eight_orientations_are_turned_back(mapped, tile_model):
    """The pixels are not symmetric, so votes that were not turned back would land elsewhere."""
    from napari_lacpattern.inference.analysis import _turned

    network = tile_model.networks[0]
    sites = np.zeros((12, 12), bool)
    sites[1, 7] = True
    pixels = mapped.slide.read(network.pixel_box((1, 1)), network.mpp)
    for turn in range(8):
        voted = _turned(network, pixels, sites, turn).any(axis=2)
        assert np.argwhere(voted).mean(axis=0).tolist() == [2, 8]


def test_next_to_check_goes_where_the_grade_is_at_stake(mapped):
    safe = {Label.ACINAR: 60.0, Label.LEPIDIC: 10.0, Label.PAPILLARY: 10.0}
    found = next_to_check(mapped, safe | {Label.SOLID: 19.9})
    high = {Label.SOLID, Label.MICROPAPILLARY, Label.CRIBRIFORM}
    assert found.decisive and (found.shown in high) != (found.rival in high)
    tied = next_to_check(mapped, {Label.LEPIDIC: 50.2, Label.PAPILLARY: 49.8})
    assert {tied.shown, tied.rival} & {Label.LEPIDIC, Label.PAPILLARY}
    assert next_to_check(mapped, safe | {Label.SOLID: 19.9}, [found.area]).area != found.area
    mapped.accept(rectangle(*mapped.grid.box))
    assert next_to_check(mapped, safe) is None


def test_cancelled_learning_leaves_the_map_as_it_was(mapped, truth):
    def cancel(task, done, total):
        if task == "Analysing":
            raise KeyboardInterrupt

    mapped.paint(mapped.grid.stroke([heart_of(truth, Label.SOLID)], 150), Label.MUCINOUS)
    before = mapped.cells.copy()
    with pytest.raises(KeyboardInterrupt):
        learn(mapped, cancel)
    assert mapped.mapper.lesson is None and np.array_equal(mapped.cells, before)


def test_further_training_starts_from_all_that_was_taught(mapped, truth):
    import torch

    from napari_lacpattern.models.nets.dense import DenseClassifier
    from napari_lacpattern.models.nets.encoder import CellFeatures

    mapped.mapper.use(None)
    for label in (Label.SOLID, Label.ACINAR, Label.NON_TUMOUR):
        dab(mapped, truth, label)
    learn(mapped)
    (taught,) = mapped.mapper.model().networks
    settings, louder = taught.encoder.settings, 20 * np.eye(3, dtype=np.float32)
    head = replace(taught.head, likeness=taught.head.likeness.portable(louder))
    pixels = mapped.slide.read(taught.pixel_box((1, 1)), taught.mpp)
    features = CellFeatures(taught.encoder.weights, **settings.network_options)
    module, batch = DenseClassifier(features, head.classes, 64), torch.tensor(pixels[None])
    module.take_over(head, batch)
    packed, inner = taught.encoder.encode(pixels), slice(m := settings.margin_cells, -m)
    expected, trends = head.logits(packed), replace(head, likeness=None).logits(packed)
    assert np.abs(expected - trends).max() > 1
    found = module(batch)[0, :, inner, inner].permute(1, 2, 0).detach().numpy()
    np.testing.assert_allclose(found, expected, atol=0.1)
    np.testing.assert_allclose(module.head().logits(packed), expected, atol=0.01)
