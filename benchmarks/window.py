"""Time the window on a slide, with real mouse and key events. It needs a display.

NAPARI_ASYNC=1 OPENBLAS_NUM_THREADS=1 python -m benchmarks.window SLIDE

`lacpattern view` sets those two variables itself.
"""

from __future__ import annotations

import argparse
import contextlib
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np
import psutil
import tifffile

from benchmarks.common import lacpattern, process, quick_model, seconds
from napari_lacpattern.app.commands import cases
from napari_lacpattern.classes import PATTERNS
from napari_lacpattern.inference.cells import State
from napari_lacpattern.models.model import load_model
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.ui import view
from napari_lacpattern.ui.window import favour_the_window
from tests.driving import Driver
from tests.samples import heart_of

SLIDES_A_CASE = 10
PARTS = "starting", "analysis", "correcting", "case"
"""The last two need the one before."""
OURS = "napari_lacpattern", "dask"


def show(work: str, times: list[float]) -> None:
    median, longest = 1000 * statistics.median(times), 1000 * max(times)
    print(f"{work:<36}{median:6.0f} ms (longest of {len(times)}: {longest:.0f})", flush=True)


def memory_gb() -> float:
    return psutil.Process().memory_info().rss / 1e9


def until(app: Driver, action: Callable[[], object], done: Callable[[], object]) -> float:
    return seconds(lambda: (action(), app.wait(done), app.pause(0)))


def is_drawn(app: Driver) -> bool:
    """napari reads what is in view on a thread of its own."""
    return bool(app.review) and all(layer.loaded for layer in app.viewer.layers)


def until_counted(app: Driver, gesture: Callable[[], object]) -> float:
    """Until the totals with this correction have been drawn."""
    before = len(app.state.edits)
    return until(app, gesture, lambda: len(app.state.edits) > before)


@contextlib.contextmanager
def watching_the_ui_thread() -> Iterator[list[float]]:
    """Yields how long each call into our code, or into dask for our pyramid, kept it.

    Sampling its stack from another thread will not do. napari keeps the interpreter while a frame
    is drawn, so each frame would be charged to whichever of our widgets was painted before it.
    """
    stretches, since = [], []

    def on_call(frame: FrameType, *_: object) -> Any:
        if since or not frame.f_globals.get("__name__", "").startswith(OURS):
            return None
        frame.f_trace_lines = False
        since.append(time.perf_counter())
        return on_return

    def on_return(frame: FrameType, event: str, _: object) -> Any:
        if event == "return":
            frame.f_trace = None  # A generator would keep it.
            stretches.append(time.perf_counter() - since.pop())
            return None
        return on_return

    sys.settrace(on_call)
    try:
        yield stretches
    finally:
        sys.settrace(None)


def starting(slide: Path, model: Path) -> None:
    """From the command to the picture, in a workspace that has never seen the slide."""
    program, empty, ours = (sys.executable, "-m", "benchmarks.first_picture"), [], []
    for _ in range(5):
        empty.append(process(*program).seconds)
        with tempfile.TemporaryDirectory() as folder:
            with Workspace(folder) as workspace:
                workspace.set_setting("model", str(model))
            ours.append(process(*program, "view", slide, "--workspace", folder).seconds)
    show("napari, to an empty window", empty)
    show("lacpattern view, to the picture", ours)
    print(f"{'':<36}{statistics.median(ours) / statistics.median(empty):6.2f} times as long")


def opening(app: Driver, slide: Path, model: Path) -> list[tuple[float, float]]:
    """Returns some places on the tissue."""
    show(
        "picture",
        [until(app, lambda: app.link.send(cases.open_slides, [slide]), lambda: app.viewer.layers)],
    )
    show("tissue, after that", [until(app, lambda: None, lambda: app.review)])
    app.look_at((-9000, -9000))
    app.use_model(model)
    app.settle()
    cells = np.random.default_rng(0).permutation(np.argwhere(app.review.tissue))[:16]
    places = [(8.0 * column, 8.0 * row) for row, column in cells.tolist()]

    def has_labels() -> bool:
        seen = app.review.grid.box_of(view.visible_rect(app.viewer))
        return (app.review.cells[seen.slices] >= State.PROVISIONAL).any() and not app.link.is_behind

    waits = []
    for place in places[:8]:
        waits.append(until(app, lambda place=place: app.look_at(place, 1200), has_labels))
        app.settle()
    show("first labels after a pan", waits)
    return places[8:]


def during_analysis(app: Driver, places: list[tuple[float, float]]) -> None:
    assert app.stage.overview.isVisible()
    app.push("Analyse whole slide")
    strokes, stalls = [], []
    for (x, y), width in zip(places, (400, 1200, 3000, 12000) * 2, strict=True):
        app.look_at((x, y), width)
        line = [(x + step * width / 20, y + step * width / 40) for step in range(6)]
        with watching_the_ui_thread() as stretches:
            app.key("S")
            app.drag(*line)
            for key in ("Right", "Left"):
                app.key(key)
            app.key("D")
            app.key("Shift+S")
            app.drag(*line)
            app.pause(0.3)
        stalls += [stretch for stretch in stretches if stretch > 0.002]
        app.key("Shift+A")
        strokes.append(until_counted(app, app.press_and_move(line)))
    show("stroke to totals, during analysis", strokes)
    show("stalls, panning and painting", stalls)
    print(f"{'':<36}{np.percentile(stalls, 95) * 1000:6.0f} ms at the 95th percentile")


def correcting(app: Driver) -> None:
    app.wait(lambda: not app.state.jobs, 3600)
    unseen = []
    for _ in range(5):
        unseen.append(seconds(partial(app.key, "Shift+G")))
        app.pause(0.5)
    show("next unseen field", unseen)
    app.key("Ctrl+0")
    app.key("S")
    areas, relabelling, learning = app.review.totals.areas_mm2, [], []
    for label in sorted(PATTERNS, key=areas.get, reverse=True)[:3]:
        release = app.press_and_move([heart_of(app.review.labels(), label)])
        selecting = until(app, release, lambda: app.state.selection)
        relabelling.append(selecting + until_counted(app, partial(app.press, "Shift+A")))
        app.pause(0.5)
        learning.append(until(app, lambda: app.key("Shift+J"), lambda: "Learned" in app.message))
        app.push("Keep")
        app.settle()
    show("select and relabel a region", relabelling)
    show("learn and map again", learning)


def swap_first_tile(path: Path, number: int) -> None:
    """Give its corner one of the tissue's tiles, which makes it another slide."""
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        page = tiff.pages[0]
        largest = np.argsort(page.databytecounts)[-1 - 997 * number]
        for name in ("TileOffsets", "TileByteCounts"):
            values = page.tags[name].value
            page.tags[name].overwrite((values[largest], *values[1:]))


def case(app: Driver, folder: Path) -> None:
    """The slides are copies that differ in one tile, each with a copy of the finished map."""
    review, workspace, slides = app.review, app.workspace, []
    for number in range(SLIDES_A_CASE):
        shutil.copy(review.slide.path, path := folder / f"{number}{review.slide.path.suffix}")
        swap_first_tile(path, number)
        with workspace.open_slide(path) as slide:
            features = shutil.ignore_patterns("features-*")
            shutil.copytree(review.cache.folder, workspace.cache_of(slide).folder, ignore=features)
            workspace.set_model(slide.fingerprint, review.mapper.base_info)
        slides.append(path)
    for name in ("case.json", "case.pdf"):
        command = ["report", *slides, "--out", folder / name, "--workspace", workspace.folder]
        show(f"lacpattern report, {name}", [lacpattern(*command).seconds])
    del review
    app.link.send(cases.open_slides, slides)
    app.settle()
    switches, memory = [], []
    for _ in range(3 * SLIDES_A_CASE):
        switches.append(until(app, lambda: app.key("PgDown"), partial(is_drawn, app)))
        app.settle()
        memory.append(memory_gb())
    show("next slide, with its map", switches)
    print("memory after each round of the case:", *(f"{gb:.2f}" for gb in memory[9::10]), "GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slide", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    given, model = parser.parse_args(), quick_model()
    load_model(model).warm_up()
    if "starting" in given.only:
        starting(given.slide, model)
    with tempfile.TemporaryDirectory() as scratch:
        (workspace := Workspace(scratch)).set_setting("model", "")
        app = Driver(workspace, size=(1920, 1080))
        favour_the_window()  # As `lacpattern view` does.
        app.pause(1)
        places = opening(app, given.slide, model)
        if "analysis" in given.only:
            during_analysis(app, places)
        if "correcting" in given.only:
            correcting(app)
        print(f"memory: {memory_gb():.2f} GB")
        if "case" in given.only:
            case(app, Path(scratch))
        app.close()


if __name__ == "__main__":
    main()
