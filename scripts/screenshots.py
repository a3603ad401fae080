"""Make the manual's pictures, on drawn slides: python -m scripts.screenshots"""

import os
import tempfile
from pathlib import Path

from PIL import Image
from qtpy.QtWidgets import QLineEdit

from napari_lacpattern.classes import Label
from napari_lacpattern.demo import demo_model
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.synthetic import draw_slide
from napari_lacpattern.ui import view
from tests.driving import Driver
from tests.samples import heart_of

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def shoot(app: Driver, name: str) -> None:
    app.settle()
    app.pause(0.5)
    pixels = app.viewer.screenshot(canvas_only=False, flash=False)
    Image.fromarray(pixels[..., :3]).save(IMAGES / f"{name}.jpg", quality=85)


def main(folder: Path) -> None:
    slides = [folder / f"Synthetic-A{number}.svs" for number in (1, 2, 3)]
    for seed, path in enumerate(slides, 2):
        draw_slide(seed).save(path)
    (workspace := Workspace(folder / "workspace")).author = "example"
    app = Driver(workspace, slides, str(demo_model()), size=(1366, 768))
    app.wait(lambda: [s.state for s in app.state.report.slides] == ["analysed"] * 3, 300)
    labels = app.review.labels()
    for label, key in [(Label.SOLID, "K"), (Label.LEPIDIC, "K"), (Label.MICROPAPILLARY, None)]:
        app.click(heart_of(labels, label))
        if key:
            app.key(key)
    app.hover(heart_of(labels, Label.MICROPAPILLARY))
    shoot(app, "review")
    app.key("Escape")
    x, y = heart_of(labels, Label.CRIBRIFORM)
    view.centre_on(app.viewer, (x, y))
    app.key("Ctrl+3")
    app.key("R")
    app.drag((x - 300, y + 150), (x + 150, y + 220))
    app.key("Shift+D")
    app.answer(lambda dialog: dialog.findChild(QLineEdit).setText("Fused glands?"))
    app.click((x - 100, y - 50))
    app.wait(lambda: len(app.stage.flags) == 2)
    app.key("S")
    app.key("Escape")
    for tab in ("Case", "Report", "Training"):
        app.tab(tab)
        shoot(app, tab.lower())
    app.close()


if __name__ == "__main__":
    os.environ["NAPARI_ASYNC"] = "1"  # As `lacpattern view` does.
    IMAGES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
