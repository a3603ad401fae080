"""Training's GPU branches, forced on the CPU: to torch "cpu:0" is the CPU, and to us it is not."""

import pytest
import torch

from napari_lacpattern.errors import UserError
from napari_lacpattern.models.model import load_model
from napari_lacpattern.training.loop import run, trial
from napari_lacpattern.training.recipes import Options, train

GPU = "cpu:0"


@pytest.fixture
def finetune(three_slides, tiny_encoder, tmp_path, monkeypatch):
    """Returns the device and the precision of the run's steps."""
    monkeypatch.setattr(trial, "_has_bfloat16", lambda device: True)
    # CUDA's way to average weights, which fails on whole numbers.
    supported = "torch.optim.swa_utils._get_foreach_kernels_supported_devices"
    monkeypatch.setattr(supported, lambda: ["cpu"])
    used, step = set(), run._Run.step

    def noting(self, *arguments):
        used.add((self.device, self._half))
        return step(self, *arguments)

    def finetune(device=GPU):
        monkeypatch.setattr(run, "choose_device", lambda wanted: device)
        monkeypatch.setattr(run._Run, "step", noting)
        options = Options("finetune", 5, encoder=tiny_encoder, batch_size=2)
        train(three_slides, tmp_path / "model", options)
        assert load_model(tmp_path / "model").cards[0].scores["training"]["steps"] >= 5
        return used

    return finetune


def test_a_sound_gpu_trains_in_half_precision_to_the_end_of_averaging(finetune, caplog):
    assert finetune() == {(GPU, True)} and "failed" not in caplog.text


def test_wrong_gradients_in_half_precision_give_way_to_full(finetune, monkeypatch, caplog):
    def reversed_in_half(module, pixels, targets, half):
        loss = sound(module, pixels, targets, half)
        return 2 * loss.detach() - loss if half else loss

    sound = trial.cross_entropy
    monkeypatch.setattr(trial, "cross_entropy", reversed_in_half)
    assert finetune() == {(GPU, False)} and "training in full precision" in caplog.text


def test_a_gpu_that_fails_gives_way_to_the_cpu(finetune, caplog):
    assert finetune("cuda:99") == {("cpu", False)} and "using the CPU" in caplog.text


def test_running_out_of_memory_on_mps_names_the_batch_size(finetune, monkeypatch):
    def full(self):
        raise RuntimeError("MPS backend out of memory (MPS allocated: 9.06 GB)")

    monkeypatch.setattr(torch.optim.AdamW, "step", full)
    with pytest.raises(UserError, match="out of memory with 2 crops a batch"):
        finetune()
