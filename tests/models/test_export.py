import subprocess

import numpy as np
import samples
import torch
from torch import nn

from napari_lacpattern.models.model import load_model
from napari_lacpattern.models.running.export import WEIGHTS, exported
from napari_lacpattern.models.running.runners import OnnxRunner
from napari_lacpattern.models.running.session import OnnxSession


class Noisy(nn.Module):
    def forward(self, logits):
        return logits + torch.randn_like(logits)


def test_an_export_that_has_lost_a_file_is_made_again(tile_model):
    blueprint = tile_model.networks[0].runner.blueprint
    tiles = np.full((2, blueprint.input_px, blueprint.input_px, 3), (200, 90, 160), np.uint8)
    before = OnnxSession(folder := exported(blueprint), blueprint)(tiles)
    (folder / WEIGHTS).unlink()
    assert exported(blueprint) == folder
    assert (folder / WEIGHTS).exists()
    assert np.array_equal(OnnxSession(folder, blueprint)(tiles), before)


def test_a_network_whose_rewrite_fails_keeps_its_plain_export(tmp_path):
    """ONNX infers a side of 5 after this pooling, where there are 4."""
    layers = [nn.Conv2d(3, 64, 8, 32), nn.MaxPool2d(2, 2, 1, ceil_mode=True)]
    layers += [nn.Conv2d(64, 64, 3, padding=1), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    folder = samples.save_as_wsinfer(nn.Sequential(*layers, nn.Linear(64, 6)), tmp_path / "m")
    assert exported(load_model(folder).networks[0].runner.blueprint)


def test_a_failed_export_is_told_on_each_launch_and_tried_once(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("LACPATTERN_CACHE", str(tmp_path / "cache"))
    random = nn.Sequential(samples.tiny_classifier(), Noisy())
    blueprint = (
        load_model(samples.save_as_wsinfer(random, tmp_path / "m")).networks[0].runner.blueprint
    )
    tries, run = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda *a, **k: tries.append(a) or run(*a, **k))
    for _ in range(2):
        caplog.clear()
        assert OnnxRunner(blueprint, "cpu")(samples.stained((224, 224))[None]).shape == (1, 6)
        assert "runs in torch" in caplog.text and "ONNX Runtime and torch disagree" in caplog.text
    assert len([command for (command,) in tries if "-P" in command]) == 1
