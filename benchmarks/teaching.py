"""Time teaching a case in the window, once its features are cached. It needs a display.

NAPARI_ASYNC=1 OPENBLAS_NUM_THREADS=1 python -m benchmarks.teaching SLIDE...
"""

from __future__ import annotations

import resource
import sys
import tempfile
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.window import show, until
from napari_lacpattern.app.commands import gallery
from napari_lacpattern.classes import Label
from napari_lacpattern.inference.cells import State
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.ui import view
from napari_lacpattern.ui.window import favour_the_window
from tests.driving import Driver

KEYS = {Label.ACINAR: "Shift+A", Label.SOLID: "Shift+S", Label.PAPILLARY: "Shift+P"}


def begin_stroke(app: Driver, place: tuple[float, float], key: str) -> Callable[[], object]:
    """At 10×. Returns what releases the button."""
    x, y = place
    app.look_at(place, app.canvas.width())
    app.key(key)
    return app.press_and_move([(x + 50 * step, y) for step in range(4)])


def finish(app: Driver) -> None:
    app.wait(lambda: app.state.report.coverage == 1 and not app.state.jobs, 3600)
    app.settle()


def strokes(app: Driver) -> None:
    cells = np.random.default_rng(0).permutation(np.argwhere(app.review.tissue))[:12]
    places = [(8.0 * column, 8.0 * row) for row, column in cells.tolist()]
    app.key("D")
    for place, key in zip(places, KEYS.values(), strict=False):
        begin_stroke(app, place, key)()
    app.catch_up()
    finish(app)

    def has_followed(before: object) -> bool:
        seen = app.review.cells[app.review.grid.box_of(view.visible_rect(app.viewer)).slices]
        return app.state.model != before and not (seen == State.WAITING).any()

    views, cases = [], []
    for number, place in enumerate(places[len(KEYS) :]):
        release = begin_stroke(app, place, [*KEYS.values()][number % len(KEYS)])
        views.append(until(app, release, partial(has_followed, app.state.model)))
        if number % 3 == 2:  # The others come while the rest of the case is being mapped.
            cases.append(views[-1] + until(app, partial(finish, app), lambda: True))
    show("stroke to the map in view", views)
    show("stroke to the whole case", cases)


def galleries(app: Driver) -> None:
    def page(command: Callable[..., None], *arguments: object) -> float:
        before, ask = app.state.gallery, partial(app.link.send, command, *arguments)
        return until(app, ask, lambda: app.state.gallery is not before)

    show("a page of foci", [page(gallery.of_pattern, label) for label in KEYS])
    app.key("A")
    searches = []
    for _ in range(3):
        app.around(view.visible_rect(app.viewer).centre, 100)
        searches.append(page(gallery.like_selection))
    show("similar fields, the first search", searches[:1])
    show("similar fields, later ones", searches[1:])


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (workspace := Workspace(scratch)).set_setting("model", "")
        app = Driver(workspace, sys.argv[1:])
        favour_the_window()  # As `lacpattern view` does.
        app.wait(lambda: app.review)
        strokes(app)
        galleries(app)
        app.close()
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    main()
