"""Cross-validate the `quick` recipe by case or slide, also with the scored images recoloured.

python -m benchmarks.quick_recipe DATA/wsss4luad/train DATA/wsss4luad/test
"""

from __future__ import annotations

import argparse
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from sklearn.model_selection import GroupKFold
from torchvision.transforms.functional import adjust_gamma, adjust_hue

from napari_lacpattern.progress import silent
from napari_lacpattern.training import quick
from napari_lacpattern.training.fields import Field, dataset_fields
from napari_lacpattern.training.metrics import Confusion
from napari_lacpattern.training.options import Options
from napari_lacpattern.training.split import classes_of, survey

PENALTIES = (0.0001, 0.001, 0.003, 0.01, 0.1)
FOLDS = 5
COLOURS = {"faded": (0.75, 0), "redder": (1, 0.04), "darker and bluer": (1.35, -0.03)}
"""A gamma, and a turn of the hue. Training varies colours in another way."""


def recoloured(datasets: list[Path], scratch: Path, gamma: float, hue: float) -> list[Field]:
    fields = []
    for number, folder in enumerate(datasets):
        copy = shutil.copytree(folder, scratch / str(number), copy_function=shutil.copyfile)
        for path in copy.glob("images/*"):
            picture = adjust_hue(adjust_gamma(Image.open(path).convert("RGB"), gamma), hue)
            picture.save(path, quality=95)
        fields += dataset_fields(copy)
    return fields


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", type=Path)
    datasets = parser.parse_args().datasets
    fields = [field for folder in datasets for field in dataset_fields(folder)]
    encoder = quick.encoder_for(classes_of(survey(fields, silent)), Options())
    varied = quick.gather(fields, encoder, silent)
    plain = [part._replace(varied=[]) for part in varied]
    versions = {"as scanned": plain}
    for name, colours in COLOURS.items():
        with tempfile.TemporaryDirectory() as scratch:
            others = recoloured(datasets, Path(scratch), *colours)
            versions[name] = quick.gather(others, encoder, silent, vary=False)
    groups = [part.field.group for part in varied]
    runs = {f"penalty {penalty:g}": (varied, penalty) for penalty in PENALTIES}
    for title, (gathered, penalty) in (runs | {"not restained": (plain, quick.PENALTY)}).items():
        areas = dict.fromkeys(versions, 0)
        for fitted, scored in GroupKFold(FOLDS).split(groups, groups=groups):
            head = quick.fit([gathered[i] for i in fitted], encoder, penalty).head
            for name, version in versions.items():
                areas[name] += quick.confusion(head, [version[i] for i in scored]).areas
        for name, total in areas.items():
            scores = (f"{label.text} F1 {f1:.3f}" for label, f1 in Confusion(total).f1.items())
            print(f"{title:<16}{name:<18}", ", ".join(scores), flush=True)


if __name__ == "__main__":
    main()
