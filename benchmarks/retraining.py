"""Correct one pattern on a drawn slide, go on training from the model, and score another slide.

python -m benchmarks.retraining [--recipe R] [--from MODEL] [SEED...]

The model was fitted on a faded slide, and these have another laboratory's stain. The reviewer
corrects the pattern that the model misses most: its five largest missed regions, and nothing else.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

from benchmarks.common import brittle_model
from napari_lacpattern.classes import PATTERNS
from napari_lacpattern.demo import drawn_field
from napari_lacpattern.models.model import load_model
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.synthetic import draw_slide
from napari_lacpattern.training.evaluation import evaluate
from napari_lacpattern.training.fields import slide_field
from napari_lacpattern.training.recipes import Options, train
from tests import samples

SIZE_UM = (4096, 3072)
CORRECTIONS = 5


def trial(workspace: Workspace, start: Path, recipe: str, seed: int) -> None:
    folder, model = workspace.folder, load_model(start)
    corrected, other = (draw_slide(s, size_um=SIZE_UM, stain_shift=1) for s in (seed, seed + 100))
    own = drawn_field(corrected, path := folder / f"{seed}.svs")
    areas = evaluate(model, [own]).pooled.areas
    pattern = min(PATTERNS, key=lambda label: areas[label, label] / areas[label].sum())
    with Review.open(workspace, path) as review:
        review.mapper.use(model)
        review.mapper.finish()
        truth = (corrected.truth[4::8, 4::8] == pattern) & review.tissue
        for _ in range(CORRECTIONS):
            review.paint(samples.largest_piece(truth & (review.labels() != pattern)), pattern)
    options = Options(recipe=recipe, start=str(start))
    train([slide_field(workspace, path)], out := folder / f"model-{seed}", options)
    unseen = [drawn_field(other, folder / "other.svs")]
    before, after = (evaluate(each, unseen).f1 for each in (model, load_model(out)))
    changes = {label: after[label] - before[label] for label in before if label is not pattern}
    worst = min(changes, key=changes.__getitem__)
    print(
        f"seed {seed}: {pattern.text} F1 {before[pattern]:.3f} to {after[pattern]:.3f}; "
        f"of the other classes, {worst.text} fared worst: {changes[worst]:+.3f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=range(41, 47))
    parser.add_argument("--recipe", default="quick")
    parser.add_argument("--from", dest="start", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Workspace(scratch) as workspace:
        start = given.start or brittle_model(Path(scratch))
        for seed in given.seeds:
            trial(workspace, start, given.recipe, seed)


if __name__ == "__main__":
    main()
