"""Train the recipes and print their scores, one JSON object a line.

python -m benchmarks.recipes cross DATA/wsss4luad [RECIPE...]  train on each folder, score the other
python -m benchmarks.recipes drawn [RECIPE...]                 a short run on a drawn slide
"""

from __future__ import annotations

import argparse
import json
import tempfile
import time
from pathlib import Path
from typing import Any

from napari_lacpattern.demo import drawn_field
from napari_lacpattern.models.model import load_model
from napari_lacpattern.synthetic import draw_slide
from napari_lacpattern.training.evaluation import evaluate
from napari_lacpattern.training.fields import Field, dataset_fields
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


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    kinds = parser.add_subparsers(dest="run", required=True)
    for name in ("cross", "drawn"):
        run = kinds.add_parser(name)
        if name != "drawn":
            run.add_argument("data", type=Path)
        else:
            run.add_argument("--side-um", type=int, default=2560)
        run.add_argument("recipes", nargs="*", help=", ".join(RECIPES))
        run.add_argument("--epochs", type=int)
        run.add_argument("--seed", type=int, default=0)
        run.add_argument("--encoder")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if given.run == "drawn":
            training, test = (
                [
                    drawn_field(
                        draw_slide(seed, size_um=(given.side_um,) * 2), folder / f"{seed}.svs"
                    )
                ]
                for seed in (1, 2)
            )
            runs = {"drawn": (training, test)}
        else:
            one, other = (dataset_fields(given.data / part) for part in ("train", "test"))
            runs = {"train": (one, other), "test": (other, one)}
        for recipe in given.recipes or ["quick", "finetune"]:
            options = Options(recipe, given.epochs, given.seed, given.encoder)
            for name, (training, test) in runs.items():
                scores = measure(training, test, folder / f"{recipe}-{name}", options)
                print(json.dumps({"trained_on": name, **scores}), flush=True)


if __name__ == "__main__":
    main()
