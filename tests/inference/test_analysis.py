import random
import shutil
import threading

import numpy as np
import pytest
import samples
import torch
from PIL import Image

from napari_lacpattern.classes import Label, find_class
from napari_lacpattern.geometry import Box, Grid, Rect
from napari_lacpattern.inference.analysis import Analysis, Job
from napari_lacpattern.inference.cache import SlideCache
from napari_lacpattern.inference.cells import LABEL_BITS, STATE_BITS, State
from napari_lacpattern.inference.prediction import Prediction
from napari_lacpattern.inference.queue import Queue
from napari_lacpattern.models.model import load_model
from napari_lacpattern.models.network import softmax
from napari_lacpattern.models.running.runners import TorchRunner
from napari_lacpattern.review.review import Review
from napari_lacpattern.slide.slide import Slide

THIRD_UM = 175 / 3


@pytest.fixture(scope="module")
def slide(drawn, tmp_path_factory):
    """1.4 × 1.4 mm: four blocks of a tile model."""
    path = tmp_path_factory.mktemp("s") / "a.svs"
    return Slide(samples.write_slide(path, drawn.pixels[300:1700, 800:2200]))


@pytest.fixture
def tiles_run(tile_model, monkeypatch):
    """How many tiles each call of the network had."""
    network, calls = tile_model.networks[0], []
    real = network.predict
    monkeypatch.setattr(network, "predict", lambda *a: calls.append(a[1].sum()) or real(*a))
    return calls


def analysis_of(slide, model, folder=None, tissue=None, cell_um=8.0):
    grid = Grid.covering(slide.extent, cell_um)
    tissue = np.ones(grid.shape, bool) if tissue is None else tissue
    return Analysis(slide, model, Prediction(model.info, grid, tissue, SlideCache(folder)))


@pytest.mark.parametrize("in_torch", [False, True], ids=["onnx", "torch"])
def test_voting_is_gertychs_equation_1(slide, tile_model, in_torch, monkeypatch):
    network = tile_model.networks[0]
    if in_torch:
        monkeypatch.setattr(network, "runner", TorchRunner(network.runner.blueprint, "cpu"))
    analysis = analysis_of(slide, tile_model, cell_um=THIRD_UM)
    analysis.finish()
    ours = analysis.prediction.probabilities(analysis.prediction.grid.box)

    classifier, config = samples.tiny_classifier(), samples.PUBLISHED_CONFIG
    normalise = config["transform"][2]["arguments"]
    whole = Image.fromarray(slide.read(Box(0, 0, 1400, 1400), 1))

    def classify(x, y):
        tile = whole.resize((224, 224), Image.BILINEAR, (x, y, x + 175, y + 175))
        pixels = (np.asarray(tile) / 255 - normalise["mean"]) / normalise["std"]
        return classifier(torch.tensor(pixels).float().permute(2, 0, 1)[None]).softmax(1)[0]

    order = [tile_model.info.classes.index(find_class(name)) for name in config["class_names"]]
    winners = set()
    for row in range(1, 7):
        for column in range(1, 7):
            shifts = [(dx * THIRD_UM, dy * THIRD_UM) for dx in (-1, 0, 1) for dy in (-1, 0, 1)]
            total = sum(classify(175 * column + dx, 175 * row + dy) for dx, dy in shifts).detach()
            centre = ours[order, 3 * row + 1, 3 * column + 1]
            assert centre == pytest.approx(total.numpy() / 9, abs=0.01)
            winners.add(int(total.argmax()))
    assert len(winners) > 1


def test_the_map_is_the_same_in_any_order_and_no_tile_is_run_twice(slide, tile_model, tiles_run):
    at_once = analysis_of(slide, tile_model)
    at_once.finish()
    assert sum(tiles_run) == 24 * 24
    for seed in range(2):
        tiles_run.clear()
        panned, pick = analysis_of(slide, tile_model), random.Random(seed).choice
        while jobs := panned.jobs():
            panned.run(pick(jobs), in_steps=True)
        assert np.array_equal(panned.prediction.cells, at_once.prediction.cells)
        assert sum(tiles_run) == 24 * 24


def test_the_steps_of_a_block_read_it_once(slide, tile_model, tiles_run, monkeypatch):
    reads, real = [], slide.read
    monkeypatch.setattr(slide, "read", lambda *a, **k: reads.append(a) or real(*a, **k))
    analysis = analysis_of(slide, tile_model)
    while (job := Job(0, (0, 0))) in analysis.jobs():
        analysis.run(job, in_steps=True)
    assert len(tiles_run) > len(reads) == 1


def test_a_first_pass_is_provisional_and_a_later_run_resumes_it(
    slide, tile_model, tiles_run, tmp_path
):
    first = analysis_of(slide, tile_model, tmp_path)
    first.run(first.jobs()[0], in_steps=True)
    states = first.prediction.cells & STATE_BITS
    assert tiles_run == [16]
    assert (states[:85, :85] == State.PROVISIONAL).all() and (states[90:] == State.WAITING).all()

    second = analysis_of(slide, tile_model, tmp_path)
    assert np.array_equal(second.prediction.cells, first.prediction.cells)
    second.finish()
    assert sum(tiles_run) == 24 * 24
    assert (second.prediction.cells & STATE_BITS == State.FINAL).all()
    assert not analysis_of(slide, tile_model, tmp_path).jobs()


def test_one_vote_is_final_and_cached_apart(slide, tile_model, tmp_path):
    single = analysis_of(slide, load_model(tile_model.folder, votes=1), tmp_path)
    single.finish()
    assert single.prediction.progress == (64, 64)
    assert (single.prediction.cells & STATE_BITS == State.FINAL).all()
    assert analysis_of(slide, tile_model, tmp_path).prediction.progress == (0, 24 * 24)


def test_only_tissue_is_analysed_and_added_tissue_follows(slide, tile_model, tiles_run):
    tissue = np.zeros((175, 175), bool)
    tissue[40, 40] = True
    analysis = analysis_of(slide, tile_model, tissue=tissue)
    analysis.finish()
    assert sum(tiles_run) == 9
    tissue[:] = True
    analysis.prediction.set_tissue(tissue, Box.of(tissue.shape))
    analysis.finish()
    assert sum(tiles_run) == 24 * 24


@pytest.mark.parametrize("damage", ["c.*", "zarr.json"])
def test_a_damaged_cache_is_computed_again(slide, tile_model, tmp_path, damage):
    first = analysis_of(slide, tile_model, tmp_path)
    first.finish()
    for file in tmp_path.glob(f"*/{damage}"):
        file.write_bytes(file.read_bytes()[:-9] + b"garbage!!")
    second = analysis_of(slide, tile_model, tmp_path)
    assert len(second.jobs()) == 4
    second.finish()
    assert np.array_equal(second.prediction.cells, first.prediction.cells)
    assert not analysis_of(slide, tile_model, tmp_path).jobs()


def test_a_dense_map_has_no_seams(mapped, quick_model):
    """The cells beside a border between blocks, against the same cells in mid-block."""
    network = quick_model.networks[0]
    box, half = network.pixel_box((1, 1)), network.lattice.block // 2
    shifted = Box.of(box.shape, box.top, box.left - network.block_px // 2)
    at_edge, inside = (
        softmax(network.head.logits(network.encoder.encode(mapped.slide.read(b, network.mpp))))
        for b in (box, shifted)
    )
    seam, next_cell = (np.abs(at_edge[:, 0] - inside[:, half + n]) for n in (0, 1))
    assert seam.max() < 0.1 and seam.mean() < next_cell.mean() / 4


@pytest.mark.parametrize("fault", ["tile", "truncated", "share", "crash", "nan"])
def test_a_fault_leaves_its_area_unread_and_the_next_run_tries_again(
    workspace, tmp_path, slide, tile_model, monkeypatch, fault
):
    path = shutil.copy(slide.path, tmp_path / "a.svs")
    review, runner = Review.open(workspace, path), tile_model.networks[0].runner
    review.mapper.use(tile_model)
    runner.warm_up()
    with monkeypatch.context() as patch:
        if fault == "tile":
            samples.damage_tile(path, 0)
        elif fault in ("truncated", "share"):
            path.write_bytes(path.read_bytes()[: 10**6 * (fault == "truncated")])
        else:
            nan = lambda batch: np.full((len(batch), 6), np.nan, np.float32)  # noqa: E731
            patch.setattr(runner, "_run", nan if fault == "nan" else lambda batch: 1 / 0)
        assert review.mapper.finish()
    totals = review.totals
    assert totals.mm2(State.UNREAD) > 0.3 and totals.coverage < 1
    assert totals.tissue_mm2 == pytest.approx(1.96, rel=0.02)
    assert fault != "tile" or totals.coverage > 0.7

    shutil.copy(slide.path, path)
    again = Review.open(workspace, path)
    assert not again.mapper.finish() and again.totals.coverage == 1


def test_the_queue_goes_outwards_from_the_view_and_follows_a_pan(
    drawn_path, tile_model, monkeypatch
):
    analysis = analysis_of(Slide(drawn_path), load_model(tile_model.folder, votes=1))
    order, go_on, started, real = [], threading.Semaphore(0), threading.Semaphore(0), analysis.run

    def held(job, **options):
        order.append(job.block)
        started.release()
        assert go_on.acquire(timeout=60)
        real(job, **options)

    monkeypatch.setattr(analysis, "run", held)
    queue = Queue()
    queue.look_at(analysis, Rect(500, 900, 1500, 1200))
    assert started.acquire(timeout=60)
    go_on.release()
    assert started.acquire(timeout=60)
    queue.look_at(analysis, Rect(2900, 1500, 3000, 1600))
    go_on.release()
    assert started.acquire(timeout=60)
    assert order == [(1, 1), (1, 0), (2, 4)]

    go_on.release(100)
    queue.analyse_whole(analysis)
    assert queue.wait_for(analysis, 60)
    queue.close()
    assert len(order) == len(set(order)) == 15
    assert Label.UNLABELLED not in analysis.prediction.cells & LABEL_BITS


def test_urgent_jobs_are_in_view_then_unseen_by_the_model_then_central(drawn_path, tile_model):
    analysis = analysis_of(Slide(drawn_path), tile_model)
    analysis.run(Job(0, (1, 1)), in_steps=True)
    ranked = analysis.most_urgent(Rect(500, 900, 1500, 1200), 100)
    assert [job.block for _, job in ranked[:3]] == [(1, 0), (1, 2), (1, 1)]
    assert [urgency.hidden for urgency, _ in ranked] == [False] * 3 + [True] * 12
    assert ranked == sorted(ranked) and {job for _, job in ranked} == set(analysis.jobs())


def test_votes_that_cannot_be_stored_are_unread_until_they_can(slide, tile_model, tmp_path):
    (blocked := tmp_path / "cache").touch()
    (analysis := analysis_of(slide, tile_model, blocked)).finish()
    assert "cannot write" in analysis.errors[0]
    assert (analysis.prediction.cells == State.UNREAD).all()
    blocked.unlink()
    analysis.prediction.retry()
    analysis.finish()
    assert (analysis.prediction.cells >= State.FINAL).all()


def test_the_sample_goes_before_refining_and_a_wide_view_fills_in_evenly(
    drawn_path, tile_model, monkeypatch
):
    analysis = analysis_of(Slide(drawn_path), tile_model)
    analysis.run(Job(0, (1, 1)), in_steps=True)
    (turns,) = analysis.prediction.turns
    even = [block for block in sorted(np.ndindex(3, 5), key=turns.__getitem__) if block != (1, 1)]
    ranked = analysis.most_urgent(Rect(800, 800, 900, 900), 100, sample=15)
    assert [job.block for _, job in ranked] == [*even, (1, 1)]
    monkeypatch.setattr("napari_lacpattern.inference.analysis._CLOSE_VIEW_BLOCKS", 6)
    ranked = analysis.most_urgent(analysis.slide.extent, 100)
    assert [job.block for _, job in ranked] == [*even, (1, 1)]


def test_finishing_starts_with_the_first_pass_of_a_sample(
    drawn_path, tile_model, tiles_run, monkeypatch
):
    monkeypatch.setattr("napari_lacpattern.inference.analysis.worker_count", lambda: 1)
    analysis, each_run = analysis_of(Slide(drawn_path), tile_model), []

    def run(job, real=analysis.run, **options):
        tiles_run.clear()
        real(job, **options)
        each_run.append(sum(tiles_run))

    monkeypatch.setattr(analysis, "run", run)
    analysis.finish()
    assert max(each_run[:3]) <= 16 < min(each_run[3 : 3 + 15])
    assert sum(each_run) == analysis.prediction.progress[1]


def test_a_head_is_sampled_where_its_base_is(drawn_path, tile_model, quick_model):
    analysis = analysis_of(Slide(drawn_path), tile_model.with_head(quick_model.networks[0]))
    sample = analysis.sample(2)
    analysis.finish(jobs=sample)
    for job in [job for job in sample if job.network == 0]:
        cells = analysis.prediction.grid.box_of(Box.of_block(job.block, 1).rect(700)).grown(-1)
        assert (analysis.prediction.cells[cells.slices] >= State.PROVISIONAL).all()
    assert sum(job.network == 0 for job in sample) == 2


def test_few_blocks_stay_in_memory_and_the_map_is_the_same(slide, tile_model, tmp_path):
    whole, bounded = analysis_of(slide, tile_model), analysis_of(slide, tile_model, tmp_path)
    for analysis in (whole, bounded):
        analysis.prediction.tallies[0]._most_loaded = 1
        analysis.finish()
    assert len(bounded.prediction.tallies[0]._loaded) == 1
    assert np.array_equal(bounded.prediction.cells, whole.prediction.cells)
    planes = [each.prediction.probabilities(Box(0, 0, 175, 175)) for each in (whole, bounded)]
    assert np.array_equal(*planes)
