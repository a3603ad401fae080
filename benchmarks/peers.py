"""Run napari-lacpattern and its peers on one slide, and print the ratios.

python -m benchmarks.peers SLIDE [--wsinfer PATH] [--only PART...]
"""

from __future__ import annotations

import argparse
import csv
import shutil
import statistics
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import TILE_MPP, TILE_PX, lacpattern, process, quick_model, resnet34, seconds
from napari_lacpattern.geometry import Box, Grid, Rect
from napari_lacpattern.inference.analysis import Analysis
from napari_lacpattern.inference.cache import SlideCache
from napari_lacpattern.inference.prediction import Prediction
from napari_lacpattern.models.model import load_model
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.slide.pyramid import pyramid
from napari_lacpattern.slide.slide import Slide
from tests import samples


def show(work: str, ours: float, theirs: float | None = None, note: str = "") -> None:
    ratio = f"against {theirs:7.3g} s: {theirs / ours:4.2f}×" if theirs else ""
    print(f"{work:<42}{ours:7.3g} s {ratio} {note}", flush=True)


def whole_processes(slide: Path, scratch: Path, wsinfer: Path | None) -> None:
    """Each run has an empty workspace. Networks are exported beforehand, as on a second slide."""
    tiles, quick = resnet34(slide), quick_model()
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
    """A square of 1.4 mm of tissue. The loop classifies each tile once, as we do."""
    import tiffslide
    import torch
    from torchvision import transforms

    folder = resnet34(path)
    model, slide = load_model(folder), Slide(path)
    model.warm_up()
    grid, tissue = Grid.for_map(slide.extent), densest(slide, 1400)
    area = np.zeros(grid.shape, bool)
    area[grid.box_of(tissue).slices] = True
    prediction = Prediction(model.info, grid, area, SlideCache())
    ours = seconds(Analysis(slide, model, prediction).finish)

    network = torch.jit.load(folder / "torchscript_model.pt")
    steps = samples.PUBLISHED_CONFIG["transform"]
    prepare = transforms.Compose(
        [getattr(transforms, step["name"])(**step.get("arguments", {})) for step in steps]
    )
    source, side = tiffslide.TiffSlide(path), TILE_PX * TILE_MPP / slide.mpp

    @torch.no_grad()
    def loop() -> None:
        for row, column in np.argwhere(prediction.tallies[0].wanted) - 1:
            corner = round(column * side / 3), round(row * side / 3)
            network(prepare(source.read_region(corner, 0, (round(side),) * 2))[None]).softmax(1)

    show("nine votes, beside a plain loop", ours, seconds(loop))


def cold_view(path: Path, *_: object) -> None:
    import dask.array as da
    import tiffslide

    with Slide(path) as slide:
        x, y = (round(um / slide.mpp) for um in densest(slide, 1400).centre)
    ours, theirs = [], []
    for shift in range(-700, 700, 100):
        view = np.s_[y + shift - 540 : y + shift + 540, x + shift - 960 : x + shift + 960]
        with Slide(path) as slide, tiffslide.TiffSlide(path) as peer:
            assert slide.is_brightfield  # The window has asked this by the time of a pan.
            ours.append(seconds(pyramid(slide)[0][view].compute))
            theirs.append(seconds(da.from_zarr(peer.zarr_group["0"])[view].compute))
    show("cold 1920 × 1080 view, beside from_zarr", *map(statistics.median, (ours, theirs)))


def short_commands(slide: Path, scratch: Path, *_: object) -> None:
    workspace = ["--workspace", scratch / "quick model (another network)"]
    lacpattern("predict", slide, "--model", quick_model(), *workspace)
    for command in (["--help"], ["report", slide, *workspace]):
        show(command[0], statistics.median(lacpattern(*command).seconds for _ in range(5)))


def densest(slide: Slide, side_um: float) -> Rect:
    from napari_lacpattern.slide.tissue import find_tissue

    grid = Grid.for_map(slide.extent)
    x, y = samples.heart_of(find_tissue(slide, grid).mask, True)
    return Rect(x - side_um / 2, y - side_um / 2, x + side_um / 2, y + side_um / 2)


def main() -> None:
    parts = {
        "predict": whole_processes,
        "votes": nine_votes,
        "view": cold_view,
        "commands": short_commands,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slide", type=Path)
    parser.add_argument("--wsinfer", type=Path, help="the command, in an environment of its own")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.only:
            parts[name](given.slide, Path(scratch), given.wsinfer)


if __name__ == "__main__":
    main()
