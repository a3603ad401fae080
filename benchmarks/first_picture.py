"""Run `lacpattern` with these arguments or, with none, an empty napari, until it shows a picture.

It is a program of its own, so that it imports nothing that they would not.
"""

import os
import sys

import napari


def run_until_drawn(wants_slide: bool) -> None:
    from qtpy.QtWidgets import QApplication, QOpenGLWidget

    viewer, app = napari.current_viewer(), QApplication.instance()

    def drawn() -> None:
        if not wants_slide or (viewer.layers and viewer.layers[0].loaded):
            print(f"{sum(os.times()[:2]):.2f} s of CPU time", flush=True)
            os._exit(0)

    for canvas in app.allWidgets():
        if isinstance(canvas, QOpenGLWidget):
            canvas.frameSwapped.connect(drawn)
            canvas.update()
    app.exec()


if sys.argv[1:]:
    from napari_lacpattern.cli import main

    napari.run = lambda: run_until_drawn(True)
    raise SystemExit(main())
window = napari.Viewer()
run_until_drawn(False)
