"""What the benchmarks share: timing, and models that stand in for trained ones."""

from __future__ import annotations

import compileall
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import napari_lacpattern
from napari_lacpattern.classes import Label
from napari_lacpattern.demo import drawn_field
from napari_lacpattern.files import machine_cache
from napari_lacpattern.geometry import Box, Bytes, Grid
from napari_lacpattern.slide.slide import Slide
from napari_lacpattern.slide.tissue import find_tissue
from napari_lacpattern.synthetic import draw_slide
from napari_lacpattern.training.recipes import Options, train
from tests import samples

TILE_PX, TILE_MPP = 224, 175 / 224

# pip has done so for the peers. A clone that writes no bytecode would be compiled at every start.
compileall.compile_dir(Path(napari_lacpattern.__file__).parent, quiet=1)


class Usage(NamedTuple):
    seconds: float
    peak_gb: float


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def process(*command: object, **environment: str) -> Usage:
    import psutil

    with tempfile.TemporaryFile() as log:
        start, peak = time.perf_counter(), 0
        options = {"env": os.environ | environment, "stdout": log, "stderr": log}
        running = psutil.Popen(list(map(str, command)), **options)
        while running.poll() is None:
            peak = max(peak, running.memory_info().rss)
            time.sleep(0.01)
        if running.returncode:
            log.seek(0)
            raise subprocess.SubprocessError(log.read().decode(errors="replace"))
    return Usage(time.perf_counter() - start, peak / 1e9)


def lacpattern(*arguments: object) -> Usage:
    return process(sys.executable, "-m", "napari_lacpattern", *arguments)


def quick_model() -> Path:
    """A six-pattern model. It is fitted on a drawn slide, which does not change its speed."""
    folder = machine_cache() / "benchmarks" / "quick"
    return folder if folder.exists() else samples.fit_quick_model(draw_slide(1), folder)


def brittle_model(scratch: Path) -> Path:
    """Fitted on a faded slide with no restaining, so that it errs enough on other stains."""
    faded = draw_slide(1, size_um=(3072, 2048), stain_shift=-1)
    fields = [drawn_field(faded, scratch / "faded.svs")]
    train(fields, scratch / "model", Options(drawn_slides_only=True))
    return scratch / "model"


def resnet34(path: Path, truth: Bytes | None = None) -> Path:
    """torchvision's ResNet-34 in the default model's format and geometry. Its last layer is trained
    on the `truth` of a drawn slide. With none, it tells six clusters of this slide's tiles apart,
    so that its map has borders and close votes."""
    with Slide(path) as slide:
        folder = machine_cache() / "benchmarks" / f"resnet34-{slide.fingerprint}"
        if folder.exists():
            return folder
        grid = Grid.for_map(slide.extent)
        cells = np.random.default_rng(0).permutation(np.argwhere(find_tissue(slide, grid).mask))
        cells = cells[: 300 if truth is None else 1000]
        corners = (cells * grid.cell_um / TILE_MPP - TILE_PX / 2).astype(int).tolist()
        tiles = [slide.read(Box.of((TILE_PX,) * 2, *corner), TILE_MPP) for corner in corners]

    import timm
    import torch
    from sklearn.cluster import KMeans
    from sklearn.linear_model import LogisticRegression

    from napari_lacpattern.models.nets.common import Normalise
    from napari_lacpattern.training.loop.method import find_weights

    weights = find_weights("timm/resnet34.tv_in1k")
    network = timm.create_model("resnet34", checkpoint_path=weights).eval()
    network.reset_classifier(0)
    normalise = Normalise(**samples.PUBLISHED_CONFIG["transform"][2]["arguments"])
    with torch.no_grad():
        batches = torch.from_numpy(np.stack(tiles)).split(20)
        features = torch.cat([network(normalise(batch)) for batch in batches]).numpy()
        if truth is None:
            labels, config = KMeans(6, n_init=4, random_state=0).fit_predict(features), {}
        else:
            labels = truth[*(cells * grid.cell_um).astype(int).T]
            labels[labels == Label.UNLABELLED] = Label.NON_TUMOUR
            names = [Label(label).text for label in np.unique(labels)]
            config = {"class_names": names, "num_classes": len(names)}
        head = LogisticRegression(max_iter=500).fit(features, labels)
        network.fc = torch.nn.Linear(*head.coef_.T.shape)
        network.fc.weight[:], network.fc.bias[:] = map(torch.tensor, (head.coef_, head.intercept_))
    return samples.save_as_wsinfer(network, folder, **config)
