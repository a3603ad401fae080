"""Cross-validate the penalty of the `quick` recipe on data sets, by case or slide.

python -m benchmarks.quick_recipe DATA/wsss4luad/train DATA/wsss4luad/test
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from sklearn.model_selection import GroupKFold

from napari_lacpattern.progress import silent
from napari_lacpattern.training import quick
from napari_lacpattern.training.fields import dataset_fields
from napari_lacpattern.training.metrics import Confusion
from napari_lacpattern.training.options import Options
from napari_lacpattern.training.split import classes_of, survey

PENALTIES = (0.0001, 0.001, 0.01, 0.1, 1.0)
FOLDS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", type=Path)
    fields = [field for folder in parser.parse_args().datasets for field in dataset_fields(folder)]
    areas = survey(fields, silent)
    encoder = quick.encoder_for(classes_of(areas), Options())
    gathered = quick.gather(list(areas), encoder, silent)
    groups = [part.field.group for part in gathered]
    for penalty in PENALTIES:
        folds = []
        for fitted, scored in GroupKFold(FOLDS).split(groups, groups=groups):
            head = quick.fit([gathered[i] for i in fitted], encoder, penalty).head
            folds.append(quick.confusion(head, [gathered[i] for i in scored]).areas)
        f1 = Confusion(np.sum(folds, axis=0)).f1
        scores = ", ".join(f"{label.text} F1 {score:.3f}" for label, score in f1.items())
        print(f"penalty {penalty:<7g} {scores}", flush=True)


if __name__ == "__main__":
    main()
