"""Run napari-lacpattern and its peers on one slide, and print the ratios.

python -m benchmarks.peers SLIDE [--wsinfer PATH] [--anorak CHECKPOINT] [--tensorflow PYTHON]
                                 [--earlier SRC] [--only PART...]
"""

from __future__ import annotations

import argparse
import csv
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import TILE_MPP, TILE_PX, lacpattern, process, quick_model, resnet34, seconds
from napari_lacpattern.geometry import Box, Grid, Rect
from napari_lacpattern.inference.analysis import Analysis
from napari_lacpattern.inference.cache import SlideCache
from napari_lacpattern.inference.prediction import Prediction
from napari_lacpattern.models.model import load_model
from napari_lacpattern.models.network import ONE_VOTE
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.slide.pyramid import pyramid
from napari_lacpattern.slide.slide import Slide
from napari_lacpattern.slide.tissue import find_tissue
from napari_lacpattern.synthetic import draw_slide
from tests import samples

ANORAK_WINDOWS_A_MM2 = 64 / 0.774
READING = """
import sys, time
from napari_lacpattern.geometry import Box
from napari_lacpattern.slide.slide import Slide

slide, (top, left) = Slide(sys.argv[1]), map(int, sys.argv[2:4])
assert slide.is_brightfield
start = time.process_time()
for box in Box.of((2688, 2688), top, left).tiles(896):
    slide.read(box, 175 / 224, **dict.fromkeys(sys.argv[4:], True))
print((time.process_time() - start) / 2.1**2)
"""
"""The core-seconds that reading one mm² for a tile network takes, in any version."""


def show(work: str, ours: float, theirs: float | None = None, note: str = "") -> None:
    ratio = f"against {theirs:7.3g} s: {theirs / ours:4.2f}×" if theirs else ""
    print(f"{work:<42}{ours:7.3g} s {ratio} {note}", flush=True)


def whole_processes(slide: Path, scratch: Path, given: argparse.Namespace) -> None:
    """Each run has an empty workspace. Networks are exported beforehand, as on a second slide."""
    tiles, quick, wsinfer = resnet34(slide), quick_model(), given.wsinfer
    load_model(tiles).warm_up()
    load_model(quick).warm_up()
    theirs = run_wsinfer(wsinfer, slide, tiles, scratch) if wsinfer else None
    runs = {
        "ResNet-34, one vote": ["--model", tiles, "--votes", 1],
        "quick model (another network)": ["--model", quick],
    }
    for title, options in runs.items():
        folder = scratch / title
        used = lacpattern("predict", slide, *options, "--workspace", folder)
        with Workspace(folder) as workspace, Review.open(workspace, slide) as review:
            note = f"{review.totals.tissue_mm2:.0f} mm², {used.peak_gb:.2f} GB"
        show(f"predict, {title}", used.seconds, theirs, note)
    if wsinfer:
        compare_patches(slide, tiles, next(scratch.glob("out/model-outputs-csv/*.csv")))


def run_wsinfer(wsinfer: Path, slide: Path, model: Path, scratch: Path) -> float:
    (slides := scratch / "slides").mkdir()
    shutil.copy(slide, slides)
    (zoo := scratch / ".wsinfer-zoo").mkdir()  # Without a registry it would download one.
    (zoo / "wsinfer-zoo-registry.json").write_text('{"models": {}}')
    files = ["-p", model / "torchscript_model.pt", "-c", model / "config.json"]
    command = ["--backend", "openslide", "run", "-i", slides, "-o", scratch / "out", "--speedup"]
    return process(wsinfer, *command, *files, HOME=str(scratch), HF_HUB_OFFLINE="1").seconds


def compare_patches(path: Path, model: Path, table: Path) -> None:
    """Our reader and network, on some of the patches that WSInfer has classified."""
    with table.open() as file:
        rows = list(csv.DictReader(file))
    sample = rows[:: max(1, len(rows) // 200)]
    names = samples.PUBLISHED_CONFIG["class_names"]
    theirs = np.array([[float(row[f"prob_{name}"]) for name in names] for row in sample])
    with Slide(path) as slide:
        scale = int(rows[0]["width"]) / TILE_PX
        corners = [[round(int(row[key]) / scale) for key in ("miny", "minx")] for row in sample]
        tiles = [slide.read_scaled(Box.of((TILE_PX,) * 2, *corner), scale) for corner in corners]
    runner = load_model(model).networks[0].runner
    ours = runner.fetch(runner(np.stack(tiles)))
    print(
        f"on {len(sample)} of WSInfer's {len(rows)} patches: the same label for "
        f"{np.mean(ours.argmax(1) == theirs.argmax(1)):.1%}, and probabilities within "
        f"{np.median(np.abs(ours - theirs).max(1)):.4f} (median)"
    )


def nine_votes(path: Path, *_: object) -> None:
    """A square of 1.4 mm of the slide's tissue."""
    with Slide(path) as slide:
        grid = Grid.for_map(slide.extent)
        area = np.zeros(grid.shape, bool)
        area[grid.box_of(densest(slide, 1400)).slices] = True
        beside_a_loop("nine votes", slide, area, resnet34(path))


def trained_votes(path: Path, scratch: Path, *_: object) -> None:
    """With a model that is trained on one drawn slide, and so is sure of most of another."""
    for seed in (1, 2):
        (drawn := draw_slide(seed)).save(path := scratch / f"drawn-{seed}.svs")
        if seed == 1:
            folder = resnet34(path, drawn.truth)
    with Slide(path) as slide:
        tissue = find_tissue(slide, Grid.for_map(slide.extent)).mask
        beside_a_loop("nine votes, trained", slide, tissue, folder)


def beside_a_loop(title: str, slide: Slide, area: np.ndarray, folder: Path) -> None:
    """The loop classifies each tile once. It is timed on some of them, as each takes as long."""
    import tiffslide
    import torch
    from torchvision import transforms

    (model := load_model(folder)).warm_up()
    prediction = Prediction(model.info, Grid.for_map(slide.extent), area, SlideCache())
    ours, (tally,) = seconds(Analysis(slide, model, prediction).finish), prediction.tallies
    blocks = filter(lambda stored: stored is not None, map(tally.load, np.ndindex(tally.blocks)))
    cast = sum(stored[..., :-1].sum() for stored in blocks) / (9 * ONE_VOTE)

    network = torch.jit.load(folder / "torchscript_model.pt")
    steps = samples.PUBLISHED_CONFIG["transform"]
    prepare = transforms.Compose(
        [getattr(transforms, step["name"])(**step.get("arguments", {})) for step in steps]
    )
    source, side = tiffslide.TiffSlide(slide.path), TILE_PX * TILE_MPP / slide.mpp
    sites = np.argwhere(tally.wanted)
    timed = sites[:: max(1, len(sites) // 500)]

    @torch.no_grad()
    def loop() -> None:
        for row, column in timed - 1:
            corner = round(column * side / 3), round(row * side / 3)
            network(prepare(source.read_region(corner, 0, (round(side),) * 2))[None]).softmax(1)

    theirs = seconds(loop) * len(sites) / len(timed)
    show(f"{title}, beside a plain loop", ours, theirs, f"{cast:.0f} of {len(sites)} votes cast")


def anorak(slide: Path, scratch: Path, given: argparse.Namespace) -> None:
    """Our whole process, beside as many windows as its authors' pipeline takes for this tissue."""
    if not given.anorak:
        return
    load_model(given.anorak).warm_up()
    folder = scratch / "anorak"
    used = lacpattern("predict", slide, "--model", given.anorak, "--workspace", folder)
    with Workspace(folder) as workspace, Review.open(workspace, slide) as review:
        mm2, windows = review.totals.tissue_mm2, review.mapper.prediction.progress[1]
    theirs = None
    if given.tensorflow:
        script = Path(__file__).with_name("anorak_in_tensorflow.py")
        theirs = printed(given.tensorflow, script, given.anorak) * ANORAK_WINDOWS_A_MM2 * mm2
    note = f"{mm2:.1f} mm², {windows} windows, {used.peak_gb:.2f} GB"
    show("predict, ANORAK's network, nine votes", used.seconds, theirs, note)


def feeding(path: Path, scratch: Path, given: argparse.Namespace) -> None:
    """What the cores have to do for a GPU, in core-seconds for 200 mm²."""
    with Slide(path) as slide:
        corner = densest(slide, 2100).cells(TILE_MPP)[:2]

    def reading(*options: str, **environment: str) -> float:
        command = sys.executable, "-c", READING, path, *corner, *options
        return 200 * min(printed(*command, **environment) for _ in range(3))

    earlier = given.earlier and reading(PYTHONPATH=given.earlier)
    show("reading for a CPU, beside an earlier version", reading(), earlier)
    show("reading for a GPU, beside an earlier version", reading("roughly"), earlier)
    for votes in (1, 9):
        model = load_model(resnet34(path), votes=votes, device="cpu")
        runner = model.networks[0].runner
        runner._run = lambda batch: np.full((len(batch), 6), 1 / 6, np.float32)
        runner.device = "cuda"  # So that it is fed as one is.
        with Workspace(scratch / "feeding") as workspace, Review.open(workspace, path) as review:
            review.mapper.use(model)
            start = time.process_time()
            review.mapper.finish()
            spent = (time.process_time() - start) * 200 / review.totals.tissue_mm2
        del runner._run
        runner.device = "cpu"
        show(f"all but the network, {votes} vote(s)", spent)


def printed(*command: object, **environment: str) -> float:
    options = {"env": os.environ | environment, "capture_output": True}
    return float(subprocess.run(list(map(str, command)), check=True, **options).stdout.split()[-1])


def cold_view(path: Path, *_: object) -> None:
    import dask.array as da
    import tiffslide

    with Slide(path) as slide:
        x, y = (round(um / slide.mpp) for um in densest(slide, 1400).centre)
    ours, theirs = [], []
    for shift in range(-700, 700, 100):
        view = np.s_[y + shift - 540 : y + shift + 540, x + shift - 960 : x + shift + 960]
        with Slide(path) as slide, tiffslide.TiffSlide(path) as peer:
            ours.append(seconds(pyramid(slide)[0][view].compute))
            theirs.append(seconds(da.from_zarr(peer.zarr_group["0"])[view].compute))
    show("cold 1920 × 1080 view, beside from_zarr", *map(statistics.median, (ours, theirs)))


def short_commands(slide: Path, scratch: Path, *_: object) -> None:
    workspace = ["--workspace", scratch / "quick model (another network)"]
    lacpattern("predict", slide, "--model", quick_model(), *workspace)
    for command in (["--help"], ["report", slide, *workspace]):
        show(command[0], statistics.median(lacpattern(*command).seconds for _ in range(5)))


def densest(slide: Slide, side_um: float) -> Rect:
    grid = Grid.for_map(slide.extent)
    x, y = samples.heart_of(find_tissue(slide, grid).mask, True)
    return Rect(x - side_um / 2, y - side_um / 2, x + side_um / 2, y + side_um / 2)


def main() -> None:
    parts = {
        "predict": whole_processes,
        "votes": nine_votes,
        "trained": trained_votes,
        "anorak": anorak,
        "feeding": feeding,
        "view": cold_view,
        "commands": short_commands,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slide", type=Path)
    parser.add_argument("--wsinfer", type=Path, help="the command, in an environment of its own")
    parser.add_argument("--anorak", type=Path, help="a checkpoint; TensorFlow runs the code in it")
    parser.add_argument("--tensorflow", type=Path, help="a Python that has TensorFlow 2.2")
    parser.add_argument("--earlier", help="the src folder of another version")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.only:
            parts[name](given.slide, Path(scratch), given)


if __name__ == "__main__":
    main()
