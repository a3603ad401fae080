"""`view` and `demo`."""

from __future__ import annotations

import gc
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from napari_lacpattern.classes import PATTERNS
from napari_lacpattern.cli.console import complain, print_table
from napari_lacpattern.cli.inputs import named_slides
from napari_lacpattern.errors import UserError
from napari_lacpattern.models.model import load_model
from napari_lacpattern.models.running.devices import choose_device
from napari_lacpattern.progress import Progress
from napari_lacpattern.report import wording
from napari_lacpattern.review.workspace import Workspace


def view(arguments: Namespace, workspace: Workspace, progress: Progress) -> None:
    slides = named_slides(workspace, arguments.slides, arguments.mpp)
    for path in slides:
        workspace.open_slide(path).close()
    if arguments.model:
        load_model(arguments.model, device=arguments.device, progress=progress)
    if obstacle := _why_no_window():
        raise UserError(f"cannot open a window: {obstacle}")
    _run_window(workspace, slides, arguments.model, arguments.device)


def demo(arguments: Namespace, workspace: Workspace, progress: Progress) -> None:
    from napari_lacpattern.demo import demo_model, demo_slide, map_demo  # `view` need not wait.

    obstacle = None if arguments.headless else _why_no_window()
    if not (arguments.headless or obstacle):
        slide, model = demo_slide(arguments.out), demo_model(arguments.out, progress)
        return _run_window(workspace, [slide], str(model), arguments.device)
    if obstacle:
        complain(f"{obstacle}, so the demo writes files instead")
    out = arguments.out or Path("lacpattern-demo")
    report, truth = map_demo(workspace, out, arguments.device, progress)
    rows = [
        (
            p.text,
            wording.tenths(truth, p),
            wording.tenths(report.measured_percent, p),
            wording.share(report, p),
        )
        for p in PATTERNS
    ]
    print_table([("synthetic slide", "drawn", "mapped", "reported"), *rows])
    return print(f"Wrote map.png and the report to {out}")


def _why_no_window() -> str | None:
    if sys.platform == "linux" and not (
        os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    ):
        return "there is no display"
    try:
        import qtpy  # noqa: F401
    except ImportError:
        return "no Qt binding is installed (install the `qt` extra)"
    return None


def _run_window(
    workspace: Workspace, slides: Sequence[Path], model: str | None, device: str
) -> None:
    os.environ.setdefault("NAPARI_ASYNC", "1")  # So that a pan does not wait for the slide's file.
    os.environ.setdefault(
        "NAPARI_APPLICATION_CONFIRM_CLOSE_WINDOW", "0"
    )  # All is saved as it goes.
    gc.disable()  # Until the picture shows. All that is imported meanwhile is there to stay.
    from napari_lacpattern.ui.window import run

    if device != "auto":
        choose_device(device)
    run(slides, workspace, model, device)
