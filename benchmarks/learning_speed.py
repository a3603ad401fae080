"""Time learning on a case whose features are cached, with a model and with none.

python -m benchmarks.learning_speed SLIDE...
"""

from __future__ import annotations

import contextlib
import resource
import sys
import tempfile
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.common import quick_model
from napari_lacpattern.classes import PATTERNS, Label
from napari_lacpattern.models.model import load_model
from napari_lacpattern.review.learning import fit_lesson, prepare
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.similar import changes
from napari_lacpattern.review.workspace import Workspace


@contextlib.contextmanager
def timed(work: str) -> Iterator[None]:
    start, used = time.perf_counter(), time.process_time()
    yield
    seconds, cpu = time.perf_counter() - start, time.process_time() - used
    print(f"  {work}: {seconds:.2f} s, {cpu:.2f} s of CPU", flush=True)


def measure(reviews: list[Review]) -> None:
    first, random = reviews[0], np.random.default_rng(0)
    for turn, label in enumerate((*PATTERNS, Label.NON_TUMOUR)):
        review = reviews[turn % len(reviews)]
        y, x = random.choice(np.argwhere(review.tissue)) * review.grid.cell_um
        review.paint(review.grid.stroke([(x, y), (x, y + 300)], 60), label)
    for model in (load_model(quick_model()), None):
        print("With a model" if model else "With none")
        for review in reviews:
            review.mapper.use(model)
            review.mapper.finish()
        fit_lesson(reviews)  # The first one imports SciPy.
        with timed("a fit"):
            lesson = fit_lesson(reviews)
        if model:
            with timed("mapping one slide again"):
                prepare(first, lesson)
            with timed("finding what would change on it"):
                changes(first, lesson, PATTERNS[0])
        for review in reviews:
            review.history.add(lesson.edit("reader"))
        with timed("mapping the last slide again"):
            reviews[-1].mapper.finish()


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        workspace = stack.enter_context(Workspace(scratch))
        measure([stack.enter_context(Review.open(workspace, path)) for path in sys.argv[1:]])
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    main()
