"""Votes that cannot change a label are not cast."""

import random

import cv2
import numpy as np
import pytest
import samples

from napari_lacpattern.geometry import Grid
from napari_lacpattern.inference.analysis import Analysis
from napari_lacpattern.inference.cache import SlideCache
from napari_lacpattern.inference.cells import STATE_BITS, State
from napari_lacpattern.inference.prediction import Prediction
from napari_lacpattern.models.network import soft_vote
from napari_lacpattern.slide.slide import Slide

SITES = 48


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    """Four by four blocks of a tile model."""
    path = tmp_path_factory.mktemp("s") / "a.svs"
    return Slide(samples.write_slide(path, samples.stained((700, 700)), mpp=4))


def answers_for(seed, classes):
    """Sure territories with doubtful spots. Many late votes are as wrong as they can be."""
    pick = np.random.default_rng(seed)
    territories = cv2.resize(pick.random((3, 3, classes)), (SITES, SITES)).argmax(axis=2)
    is_late = np.add.outer(*[np.arange(SITES) % 3] * 2) % 2 == 1
    is_contrary = is_late & (pick.random((SITES, SITES)) < 0.8)
    sureness = np.where(
        pick.random((SITES, SITES)) < 0.01, 0.7, pick.uniform(0.89, 0.95, is_late.shape)
    )
    sureness = np.where(is_contrary, 0, sureness)[..., None]
    own, rival = (np.eye(classes)[(territories + shift) % classes] for shift in (0, 1))
    return (own * sureness + rival * (1 - sureness)).astype(np.float32)


@pytest.fixture
def analysing(slide, tile_model, monkeypatch):
    """Its network gives these answers. Returns the analysis, and the sites that it has run."""

    def analysing(answers, folder=None, tissue=None, every_vote=False):
        grid = Grid.for_map(slide.extent)
        tissue = np.ones(grid.shape, bool) if tissue is None else tissue
        cache = SlideCache(folder, every_vote=every_vote)
        prediction = Prediction(tile_model.info, grid, tissue, cache)
        analysis = Analysis(slide, tile_model, prediction)
        runs = np.zeros((SITES, SITES), int)

        def predict(network, block, sites):
            where = prediction.tallies[0].sites_of(block).slices
            runs[where] += sites
            return soft_vote(answers[where] * sites[..., None], 1)

        monkeypatch.setattr(analysis, "_predict", predict)
        return analysis, runs

    return analysing


@pytest.mark.parametrize("seed", range(4))
def test_the_labels_are_those_of_all_nine_votes_in_any_order(analysing, tile_model, seed):
    answers = answers_for(seed, len(tile_model.info.classes))
    tissue = cv2.circle(np.zeros((350, 350), np.uint8), (175, 175), 200, 1, -1).view(bool)
    every, all_runs = analysing(answers, tissue=tissue, every_vote=True)
    every.finish()
    at_once, runs = analysing(answers, tissue=tissue)
    at_once.finish()
    assert np.array_equal(at_once.prediction.cells[tissue], every.prediction.cells[tissue])
    assert (at_once.prediction.cells[tissue] & STATE_BITS == State.FINAL).all()
    assert runs.max() == 1 and 5 / 9 < runs.sum() / all_runs.sum() < 0.95

    (panned, its_runs), pick = analysing(answers, tissue=tissue), random.Random(seed).choice
    while jobs := panned.jobs():
        panned.run(pick(jobs), in_steps=True)
    assert np.array_equal(its_runs, runs)
    whole = panned.prediction.grid.box
    assert np.array_equal(*(each.prediction.probabilities(whole) for each in (panned, at_once)))


def test_a_later_run_casts_only_what_is_left(analysing, tile_model, tmp_path):
    answers = answers_for(0, len(tile_model.info.classes))
    at_once, runs = analysing(answers)
    at_once.finish()
    first, some = analysing(answers, tmp_path)
    for job in first.jobs()[:9]:
        first.run(job)
    second, rest = analysing(answers, tmp_path)
    second.finish()
    assert some.any() and np.array_equal(some + rest, runs)
    assert np.array_equal(second.prediction.cells, at_once.prediction.cells)
    tried, wanted = analysing(answers, tmp_path)[0].prediction.progress
    assert tried == wanted


def test_a_gpu_casts_every_vote_from_one_reading(analysing, tile_model, monkeypatch):
    monkeypatch.setattr(tile_model.networks[0].runner, "device", "cuda")
    analysis, runs = analysing(answers_for(0, len(tile_model.info.classes)))
    analysis.run(job := analysis.jobs()[5])
    assert (runs[analysis.prediction.tallies[0].sites_of(job.block).slices] == 1).all()
