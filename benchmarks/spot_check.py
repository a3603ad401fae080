"""A scripted reader, who is always right, spot-checks maps of known quality.

python -m benchmarks.spot_check [--seed N] [--real WSSS4LUAD]

The points are drawn as in the product, but nothing is stored, and all runs are scored at once.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.random import Generator

from napari_lacpattern.classes import CLASSES, HIGH_GRADE, PATTERNS, TUMOUR_CLASSES, Label
from napari_lacpattern.report.spot_check import sampling, statistics
from napari_lacpattern.report.spot_check.statistics import ENOUGH_POINTS, FEWEST_POINTS, Array
from napari_lacpattern.synthetic.fields import noise
from napari_lacpattern.synthetic.layout import draw_truth

RUNS, SLIDES = 1000, 50
POINTS = 60
ACCURACIES = (0.95, 0.8, 0.6)
SHARES = (5, 12, 30, 50)
CLUMP_CELLS = 40
IDS = len(Label)


def spoil(truth: Array, accuracy: float, rng: Generator) -> Array:
    """A map that is wrong in clumps. A third of the clumps on tumour miss it altogether."""
    field = noise(rng, truth.shape, CLUMP_CELLS)
    wrong = (truth > 0) & (field > np.quantile(field[truth > 0], accuracy))
    rows, columns = np.indices(truth.shape) // CLUMP_CELLS
    draws = (2, rows.max() + 1, columns.max() + 1)
    step, missed = rng.integers(1, 6, draws)[0, rows, columns], rng.random(draws)[0, rows, columns]
    other = np.where(truth > 6, (step + rows) % 6, (truth - 1 + step) % 6) + 1
    other[(missed < 1 / 3) & (truth <= 6)] = Label.NON_TUMOUR
    return np.where(wrong, other, truth)


def with_high_grade(truth: Array, percent: float, rng: Generator) -> Array:
    """The same tumour, made acinar and papillary but for clumps of high grade."""
    tumour = np.isin(truth, PATTERNS)
    field = noise(rng, truth.shape, 2 * CLUMP_CELLS)
    high = field > np.quantile(field[tumour], 1 - percent / 100)
    low = np.where(truth == Label.PAPILLARY, Label.PAPILLARY, Label.ACINAR)
    return np.where(tumour, np.where(high, np.array(HIGH_GRADE)[truth % 3], low), truth)


def run(pairs: Iterable[tuple[Array, Array]], rng: Generator) -> tuple[Array, Array]:
    """Check maps against their truths, in turn.

    Returns each run's areas by mapped and true class, and its counts after each answer.
    """
    tables, true = [], []
    for mapped, truth in pairs:
        cells = (mapped.astype(int) * IDS + truth)[truth > 0]
        tables.append(np.bincount(cells, minlength=IDS**2).reshape(IDS, IDS).astype(float))
        true.append(np.zeros((IDS, sampling.CANDIDATES), int))
        for label in np.flatnonzero(tables[-1].sum(axis=1)):
            true[-1][label] = truth[sampling.candidates((mapped == label) & (truth > 0), rng)]
    slides = np.arange(RUNS) % len(tables)
    counts = np.zeros((ENOUGH_POINTS, RUNS, IDS, IDS), np.uint8)
    for number, slide in enumerate(slides):
        classes = sampling.allocate(tables[slide].sum(axis=1), rng, ENOUGH_POINTS)
        chosen = (sampling.places(classes, rng) * sampling.CANDIDATES).astype(int)
        counts[np.arange(ENOUGH_POINTS), number, classes, true[slide][classes, chosen]] = 1
    return np.stack(tables)[slides], counts.cumsum(axis=0, dtype=np.uint8)


def percent_of(areas: Array, part: tuple, whole: tuple = PATTERNS) -> Array:
    return 100 * areas[:, part].sum(axis=1) / np.maximum(areas[:, whole].sum(axis=1), 1e-9)


def covered(counts: Array, tables: Array, part: tuple, whole: tuple = PATTERNS) -> float:
    true = percent_of(tables.sum(axis=1), part, whole)
    _, low, high = statistics.share(counts, tables.sum(axis=2), part, whole)
    return 100 * np.mean((low - 1e-6 <= true) & (true <= high + 1e-6))


def stopped(counts: Array, tables: Array) -> tuple[Array, Array]:
    """Each run's number of points and grade, if it ends with the first answer that settles it."""
    points, grade = np.full(len(tables), ENOUGH_POINTS), np.zeros(len(tables), int)
    for now in range(FEWEST_POINTS, ENOUGH_POINTS + 1):
        going = np.flatnonzero(grade == 0)
        grade[going] = statistics.settled_grade(counts[now - 1, going], tables[going].sum(axis=2))
        points[going] = now
    return points, grade


def at_the_stop(counts: Array, points: Array) -> Array:
    return counts[points - 1, np.arange(len(points))]


def runs_on(truths: list[Array], accuracy: float, rng: Generator) -> tuple[Array, Array]:
    return run(((spoil(truth, accuracy, rng), truth) for truth in truths), rng)


def coverage_and_error(truths: list[Array], rng: Generator) -> None:
    print("Coverage in %, high grade / worst pattern; mean error of the high-grade share in points")
    print("map | 30 points | 60 points | stopping rule | map's error | plain | check | half-width")
    for accuracy in ACCURACIES:
        tables, counts = runs_on(truths, accuracy, rng)
        moments = counts[29], counts[POINTS - 1], at_the_stop(counts, stopped(counts, tables)[0])
        coverage = [
            f"{covered(each, tables, HIGH_GRADE):.1f} / "
            f"{min(covered(each, tables, (p,)) for p in PATTERNS):.1f}"
            for each in moments
        ]
        true, mapped = tables.sum(axis=1), tables.sum(axis=2)
        plain = rng.multinomial(POINTS, true / true.sum(axis=1, keepdims=True))
        check = statistics.share(counts[POINTS - 1], mapped, HIGH_GRADE)
        estimates = percent_of(mapped, HIGH_GRADE), percent_of(plain, HIGH_GRADE), check.percent
        errors = [np.abs(each - percent_of(true, HIGH_GRADE)).mean() for each in estimates]
        figures = [f"{each:.2f}" for each in (*errors, np.mean(check.high - check.low) / 2)]
        print(f"{accuracy:.0%}", *coverage, *figures, sep=" | ", flush=True)


def points_needed(truths: list[Array], rng: Generator) -> None:
    print("\nMedian points to settle; % of runs left open; % settled wrongly; coverage at the stop")
    for percent in (*SHARES, 20):
        tumours, cells = [with_high_grade(truth, percent, rng) for truth in truths], []
        for accuracy in ACCURACIES:
            tables, counts = runs_on(tumours, accuracy, rng)
            points, grade = stopped(counts, tables)
            is_high = percent_of(tables.sum(axis=1), HIGH_GRADE) >= 20
            wrong = np.mean((grade > 0) & (grade != np.where(is_high, 3, 2)))
            cells.append(
                f"{np.median(points):.0f}; {np.mean(grade == 0):.1%}; {wrong:.1%}; "
                f"{covered(at_the_stop(counts, points), tables, HIGH_GRADE):.1f}"
            )
        print(f"{percent}%", *cells, sep=" | ", flush=True)


def real_tissue(folder: Path, rng: Generator) -> None:
    """Each test image is a case, mapped by a `quick` model of the training images."""
    from PIL import Image

    from napari_lacpattern import Review, Workspace, load_model
    from napari_lacpattern.training import recipes
    from napari_lacpattern.training.fields import find_fields

    pairs, mpp = [], json.loads((folder / "test/dataset.json").read_text())["mpp"]
    with tempfile.TemporaryDirectory() as scratch, Workspace(scratch) as workspace:
        recipes.train(find_fields(workspace, [folder / "train"]), out := Path(scratch, "model"))
        model = load_model(out)
        for image in sorted((folder / "test/images").iterdir()):
            with Review.open(workspace, image, mpp) as review:
                review.mapper.use(model)
                review.mapper.finish()
                mask = np.asarray(Image.open(folder / "test/masks" / f"{image.stem}.png"))
                centres = np.indices(review.grid.shape) + 0.5
                rows, columns = (centres * review.grid.cell_um / mpp).astype(int)
                mask = mask[rows.clip(max=mask.shape[0] - 1), columns.clip(max=mask.shape[1] - 1)]
                truth = np.where(mask == 1, Label.TUMOUR, Label.NON_TUMOUR) * review.tissue
                pairs.append((review.labels(), truth))
    print(f"Tumour's share of the tissue in {len(pairs)} real images")
    (tables, counts), kinds = run(pairs, rng), (TUMOUR_CLASSES, CLASSES)
    true, mapped = percent_of(tables.sum(axis=1), *kinds), tables.sum(axis=2)
    print(f"the map's error: {np.abs(percent_of(mapped, *kinds) - true).mean():.2f}")
    for points in (30, POINTS, ENOUGH_POINTS):
        error = np.abs(statistics.share(counts[points - 1], mapped, *kinds).percent - true).mean()
        coverage = covered(counts[points - 1], tables, *kinds)
        print(f"{points} points: coverage {coverage:.1f}, error {error:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--real", type=Path, help="check this data set in place of drawn slides")
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    if arguments.real:
        return real_tissue(arguments.real, rng)
    truths = [draw_truth(rng, (2048, 3072))[4::8, 4::8] for _ in range(SLIDES)]
    coverage_and_error(truths, rng)
    return points_needed(truths, rng)


if __name__ == "__main__":
    main()
