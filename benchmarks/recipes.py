"""Train the recipes and print their scores, one JSON object a line.

python benchmarks/recipes.py test DATA/wsss4luad [RECIPE...]   train on train/, score on test/
python benchmarks/recipes.py split DATA/wsss4luad [RECIPE...]  on the two halves of train/
python benchmarks/recipes.py drawn [RECIPE...]                 a short run on a drawn slide
"""

from __future__ import annotations

import argparse
import contextlib
import json
import tempfile
import time
from pathlib import Path
from typing import Any

from napari_lacpattern.geometry import Grid
from napari_lacpattern.inference.cache import SlideCache
from napari_lacpattern.models.model import load_model
from napari_lacpattern.slide.slide import Slide
from napari_lacpattern.synthetic import draw_slide
from napari_lacpattern.training.evaluation import evaluate
from napari_lacpattern.training.fields import Field, Labelled, dataset_fields
from napari_lacpattern.training.options import Options
from napari_lacpattern.training.recipes import RECIPES, train


def measure(
    training: list[Field], test: list[Field], out: Path, options: Options
) -> dict[str, Any]:
    start = time.perf_counter()
    train(training, out, options)
    seconds = round(time.perf_counter() - start)
    model = load_model(out)
    scores = evaluate(model, test).scores()
    record = model.cards[0].scores.get("training", {})
    kept = {key: scores[key] for key in ("accuracy", "f1", "auc", "synthetic")}
    return {"recipe": options.recipe, "seconds_to_train": seconds, **kept, **record}


def drawn_field(seed: int, path: Path, stack: contextlib.ExitStack) -> Field:
    drawn = draw_slide(seed, size_um=(2048, 1536))
    drawn.save(path)
    slide = stack.enter_context(Slide(path))
    labelled = Labelled(slide, Grid(drawn.mpp, drawn.truth.shape), drawn.truth, SlideCache())
    opened = contextlib.nullcontext(labelled)
    return Field(path.name, lambda: opened, slide.fingerprint, synthetic=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    runs = parser.add_subparsers(dest="run", required=True)
    for name in ("test", "split", "drawn"):
        run = runs.add_parser(name)
        if name != "drawn":
            run.add_argument("data", type=Path)
        run.add_argument("recipes", nargs="*", help=", ".join(RECIPES))
        run.add_argument("--epochs", type=int)
        run.add_argument("--seed", type=int, default=0)
        run.add_argument("--encoder")
    given = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if given.run == "drawn":
            training, test = ([drawn_field(seed, folder / f"{seed}.svs", stack)] for seed in (1, 2))
        elif given.run == "split":
            fields = dataset_fields(given.data / "train")
            training, test = fields[1::2], fields[::2]
        else:
            training, test = (dataset_fields(given.data / part) for part in ("train", "test"))
        for recipe in given.recipes or ["quick", "finetune"]:
            options = Options(recipe, given.epochs, given.seed, given.encoder)
            print(json.dumps(measure(training, test, folder / recipe, options)), flush=True)


if __name__ == "__main__":
    main()
