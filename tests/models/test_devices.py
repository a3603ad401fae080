"""The GPU's branches, forced on the CPU: to torch "cpu:0" is the CPU, and to us it is not."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import samples
import torch

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.models.kinds.encoder import Encoder
from napari_lacpattern.models.kinds.segmenter import Segmenter
from napari_lacpattern.models.model import load_model
from napari_lacpattern.models.nets.gertych import TileClassifier, save_torchscript
from napari_lacpattern.models.network import ONE_VOTE
from napari_lacpattern.models.running import answers, devices, notices, runners
from napari_lacpattern.models.running.runners import GpuRunner, TorchRunner

GPU = "cpu:0"
TILES = np.stack([samples.stained((224, 224), seed) for seed in range(10)])


@pytest.fixture(autouse=True)
def said(monkeypatch):
    monkeypatch.setattr(runners, "OnnxRunner", TorchRunner)  # An export costs many seconds.
    notices.said.connect(listener := (lines := []).append)
    yield lines
    notices.said.disconnect(listener)


@pytest.fixture
def blueprint(tile_model):
    return tile_model.networks[0].runner.blueprint


@pytest.fixture
def spoil(monkeypatch):
    """Pass every answer of the GPU through `fault(answer, half)`."""

    def spoil(fault):
        def call(self, batch):
            answer = run(self, batch)
            return fault(answer, self.half) if self.device == GPU else answer

        monkeypatch.setattr(TorchRunner, "__call__", call)

    run = TorchRunner.__call__
    return spoil


def on_cpu(blueprint, batch=TILES):
    return TorchRunner(blueprint, "cpu")(batch).numpy()


def crash(answer, half):
    raise RuntimeError("no kernel image is available")


def test_a_sound_gpu_runs_in_half_precision_and_sums_its_own_votes(tile_model, said):
    (reference,), (network,) = (load_model(tile_model.folder).networks for _ in range(2))
    reference.runner = TorchRunner(reference.runner.blueprint, "cpu")
    network.runner = runner = GpuRunner(network.runner.blueprint, GPU)
    pixels, sites = samples.stained(network.pixel_box((0, 0)).shape), np.ones((12, 12), bool)
    votes, expected = (each.predict(pixels, sites).astype(int) for each in (network, reference))
    assert len(np.unique(expected.argmax(2))) > 2
    assert 0 < np.abs(votes - expected).max() < 0.01 * expected.max()
    assert (runner.device, runner.half, said) == (GPU, True, [])
    assert torch.is_tensor(runner.zeros((1,)))


@pytest.mark.parametrize(
    ("fault", "device", "words"),
    [
        (lambda x, half: x * torch.nan if half else x, GPU, "not a number); using full precision"),
        (lambda x, half: x.roll(1, 1) if half else x, GPU, "CPU's); using full precision"),
        (lambda x, half: x.roll(1, 0), "cpu", "not the CPU's); using the CPU"),
        (lambda x, half: x[:1].expand_as(x), "cpu", "not the CPU's); using the CPU"),
        (crash, "cpu", "(no kernel image is available); using the CPU"),
    ],
)
def test_a_faulty_gpu_steps_down_and_says_so_once(blueprint, spoil, said, fault, device, words):
    spoil(fault)
    runner = GpuRunner(blueprint, GPU)
    for _ in range(2):
        np.testing.assert_allclose(runner.fetch(runner(TILES)), on_cpu(blueprint), atol=1e-5)
    assert runner.device == device and len(said) == 1 and words in said[0]


def test_a_device_that_cannot_be_opened_is_left_while_warming_up(blueprint, said):
    (runner := GpuRunner(blueprint, "cuda:99")).warm_up()
    assert runner.device == "cpu" and len(said) == 1 and "cuda:99" in said[0]


def test_blank_tiles_prove_nothing(blueprint, spoil):
    spoil(lambda x, half: x[:1].expand_as(x))
    runner = GpuRunner(blueprint, GPU)
    runner(np.full_like(TILES, (200, 120, 190)))
    assert runner.device == GPU
    runner(TILES)
    assert runner.device == "cpu"


def test_a_trusted_gpu_is_not_compared_again_but_may_still_fail(blueprint, spoil, monkeypatch):
    runner = GpuRunner(blueprint, GPU)
    earlier = runner(TILES)
    with monkeypatch.context() as patch:
        patch.setattr(runner, "_on_cpu", lambda *_: pytest.fail("it was compared again"))
        runner(TILES)
    spoil(lambda x, half: x.index_fill(0, torch.tensor(4), torch.inf) if half else x)
    with ThreadPoolExecutor(1) as other:
        assert other.submit(runner, TILES).result().isfinite().all()
        assert (runner.device, runner.half) == (GPU, False)
        spoil(crash)
        assert isinstance(other.submit(runner, TILES).result(), np.ndarray)
        assert isinstance(other.submit(runner.zeros, (1,)).result(), np.ndarray)
    assert runner.device == "cpu" and type(runner.zeros((1,))) is type(earlier)


def test_a_models_own_fault_is_not_blamed_on_the_gpu(blueprint, tmp_path, said):
    runner = GpuRunner(blueprint, GPU)
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        runner(TILES[:, :112])
    (weights := tmp_path / "cut.pt").write_bytes(b"no network")
    damaged = GpuRunner(blueprint.model_copy(update={"weights": weights}), GPU)
    with pytest.raises(UserError, match="cut.pt: cannot be loaded"):
        damaged.warm_up()
    assert (runner.device, runner.half, damaged.device, said) == (GPU, True, GPU, [])


def test_on_mps_no_tensor_is_touched_outside_the_devices_turn(blueprint, spoil, monkeypatch):
    monkeypatch.setitem(devices._TURNS, GPU, turn := threading.Lock())
    held = []
    spoil(lambda x, half: held.append(turn.locked()) or x)
    runner = GpuRunner(blueprint, GPU)
    assert {type(runner(TILES)), type(runner.zeros((1,)))} == {np.ndarray}
    assert held == [True] and not turn.locked()


def test_a_model_with_no_normalisation_runs_in_half_precision(tmp_path, said):
    steps = [{"name": "Resize", "arguments": {"size": 224}}, {"name": "ToTensor"}]
    folder = samples.save_as_wsinfer(samples.tiny_classifier(), tmp_path / "m", transform=steps)
    (runner := GpuRunner(load_model(folder).networks[0].runner.blueprint, GPU))(TILES)
    assert runner.half and not said


def test_our_own_traced_export_runs_on_a_gpu(blueprint, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        tiny = samples.tiny_classifier()
        patch.setattr("napari_lacpattern.models.nets.gertych._network", lambda *_: tiny)
        classifier = TileClassifier("tiny", 6, [[60, 25, -15], [12, 6, 5]])
    save_torchscript(classifier, 224, weights := tmp_path / "traced.pt")
    options = {"mean": (0, 0, 0), "std": (1, 1, 1), "single": False}
    traced = blueprint.model_copy(update={"weights": weights, "options": options})
    runner = GpuRunner(traced, GPU)
    np.testing.assert_allclose(runner.fetch(runner(TILES)), on_cpu(traced), atol=0.01)
    assert runner.device == GPU


def test_packed_features_are_compared_by_what_they_stand_for():
    encoder = Encoder.pretrained("built-in", block_cells=4, margin_cells=2, stride=4)
    blueprint, batch = encoder.runner.blueprint, samples.stained((128, 128))[None]
    expected = on_cpu(blueprint, batch)
    runner = GpuRunner(blueprint, GPU)
    assert answers.agree(runner.fetch(runner(batch)), expected) and runner.half
    rescaled = np.concatenate([expected[:, :1] + 1, np.round(expected[:, 1:] / 2**0.25)], axis=1)
    assert answers.agree(rescaled.astype(np.int8), expected)
    doubled = np.concatenate([expected[:, :1] + 4, expected[:, 1:]], axis=1)
    assert not answers.agree(doubled, expected)


def test_maps_are_compared_in_every_place():
    maps = torch.randn(3, 7, 48, 48, generator=torch.Generator().manual_seed(0)).softmax(1).numpy()
    assert answers.agree(maps.astype(np.float16).astype(np.float32), maps)
    assert not answers.agree(np.roll(maps, 1, axis=3), maps)


def test_a_gpu_whose_driver_is_too_old_is_not_chosen(monkeypatch, said):
    monkeypatch.setattr(devices, "_may_have_gpu", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    choose = devices.choose_device.__wrapped__
    assert choose("auto") == "cpu" and "driver" in said[0]
    with pytest.raises(UserError, match="cuda:0: not available"):
        choose("cuda:0")


def test_a_batch_is_sent_while_another_threads_answer_is_awaited(blueprint, monkeypatch):
    (runner := GpuRunner(blueprint, GPU))(TILES)
    both = threading.Barrier(2, timeout=20)
    monkeypatch.setattr(runners, "not_numbers", lambda x: (both.wait(), answers.not_numbers(x))[1])
    with ThreadPoolExecutor(2) as pool:
        for answer in pool.map(runner, [TILES] * 2):
            np.testing.assert_allclose(runner.fetch(answer), on_cpu(blueprint), atol=0.01)
    assert not both.broken and runner.half


def test_a_segmenter_votes_alike_on_a_device(blueprint):
    classes = [Label.SOLID, Label.LEPIDIC, Label.ACINAR]
    card = SimpleNamespace(mpp=1.0, classes=classes, settings={"block_px": 320})
    network = Segmenter(blueprint.weights, card, "cpu")
    planes = torch.rand(1, 3, 22, 22, generator=torch.Generator().manual_seed(0))
    network.runner = TorchRunner(blueprint, GPU)
    network.runner._module = lambda pixels: planes
    votes = network.predict(TILES[0], np.ones((20, 20), bool))
    expected = (planes[0, np.argsort(classes), 1:-1, 1:-1] * ONE_VOTE).round().permute(1, 2, 0)
    assert np.array_equal(votes, expected)
