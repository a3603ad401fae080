"""A scripted reviewer corrects the largest wrong region of a drawn slide, again and again.

python -m benchmarks.reviewer [SEED...]

The model was fitted on a faded slide, and these have another laboratory's stain. Each line gives
the worst pattern's error, in points, before the first correction and after each.
"""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import brittle_model
from napari_lacpattern.classes import CLASSES, PATTERNS
from napari_lacpattern.models.model import load_model
from napari_lacpattern.report.report import measured_percent
from napari_lacpattern.review.learning import learn
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.synthetic import DrawnSlide, draw_slide
from tests import samples

GOAL_POINTS = 5
MOST_CORRECTIONS = 100


def errors(review: Review, drawn: DrawnSlide, learning: bool) -> Iterator[float]:
    truth, true_percent = drawn.truth[4::8, 4::8], measured_percent(drawn.areas_mm2)
    for _ in range(MOST_CORRECTIONS + 1):
        percent = measured_percent(review.totals.areas_mm2)
        yield (error := max(abs(percent[p] - true_percent[p]) for p in PATTERNS))
        if error <= GOAL_POINTS:
            return
        wrong = (review.labels() != truth) & review.tissue
        regions = [(samples.largest_piece(wrong & (truth == c)), c) for c in CLASSES]
        review.paint(*max(regions, key=lambda region: region[0].mask.sum()))
        if learning:
            learn(review)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, Workspace(scratch) as workspace:
        model = load_model(brittle_model(Path(scratch)))
        for seed in map(int, sys.argv[1:] or range(21, 29)):
            (drawn := draw_slide(seed, stain_shift=1)).save(path := Path(scratch, f"{seed}.svs"))
            with Review.open(workspace, path) as review:
                review.mapper.use(model)
                review.mapper.finish()
                for learning in (False, True):
                    curve = [f"{error:.0f}" for error in errors(review, drawn, learning)]
                    how = "with" if learning else "without"
                    print(f"seed {seed}, {how} learning: {len(curve) - 1} corrections:", *curve)
                    while review.history.undo():
                        pass


if __name__ == "__main__":
    main()
