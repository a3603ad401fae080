import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from napari_lacpattern.classes import PATTERNS, Label, parse_class
from napari_lacpattern.errors import UserError
from napari_lacpattern.models.model import load_model
from napari_lacpattern.training.fields import find_fields
from napari_lacpattern.training.recipes import Options, train

MANUAL = (Path(__file__).parents[2] / "docs" / "training.md").read_text(encoding="utf-8")
ANORAK = json.loads(MANUAL.split("```json")[1].split("```")[0])


def write(folder, names, description=None):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        noise = np.random.default_rng(seed).integers(99, 255, size=(40, 48, 3), dtype=np.uint8)
        Image.fromarray(noise).save(folder / name)
    if description is not None:
        (folder / "dataset.json").write_text(json.dumps(description))
    return [folder]


def labels_of(field):
    with field.open() as labelled:
        return np.unique(labelled.labels).tolist(), labelled.slide.mpp


def test_a_folder_of_tiles_has_a_class_for_each_subfolder(workspace, tmp_path):
    names = ["Solid/a.png", "MP/a.JPG", "non_tumor/b.png", "necrosis/c.png", "__MACOSX/Solid/a.png"]
    fields = find_fields(workspace, write(tmp_path / "tiles", names), "0,5")
    assert {field.name: labels_of(field) for field in fields} == {
        "Solid/a.png": ([Label.SOLID], 0.5),
        "MP/a.JPG": ([Label.MICROPAPILLARY], 0.5),
        "non_tumor/b.png": ([Label.NON_TUMOUR], 0.5),
    }
    assert len({field.group for field in fields}) == 1


def test_tiles_are_grouped_by_subfolder_or_by_pattern(workspace, tmp_path):
    nested = write(tmp_path / "a", ["solid/p1/a.png", "solid/p2/a.png", "acinar/p1/a.png"])
    assert [field.group for field in find_fields(workspace, nested, "1")] == ["p1", "p1", "p2"]
    description = {"MPP": "0.25 µm", "folders": {"G3": "solid"}, "case_pattern": r"_(p\d)"}
    fields = find_fields(workspace, write(tmp_path / "b", ["G3/x_p7.png"], description))
    assert [(f.group, labels_of(f)) for f in fields] == [("p7", ([Label.SOLID], 0.25))]


@pytest.mark.parametrize(
    ("names", "description", "message"),
    [
        (["solid/a.png"], None, "tiles: tiles state no pixel size"),
        (["solid/a.png"], {"mpp": 250}, "tiles: pixel size 250"),
        (["solid/a.png", "odd/a.png"], {"mpp": 1}, "odd: 'odd' is not a class"),
        (["solid/a.png"], {"mpp": 1, "case_pattern": "_"}, r"a\.png: case_pattern"),
        (["solid/a.png"], {"mpp": 1, "case_pattern": "("}, r"dataset\.json: case_pattern"),
        (["a.png"], {"mpp": 1}, "expected images/ and masks/"),
        (["images/a.png"], ANORAK, r"a\.png: no mask"),
    ],
)
def test_bad_folders_are_refused(workspace, tmp_path, names, description, message):
    with pytest.raises(UserError, match=message):
        find_fields(workspace, write(tmp_path / "tiles", names, description))


@pytest.mark.parametrize("masks", ["mask", "maskPng"])
def test_anoraks_layout_gives_a_six_pattern_model(workspace, tmp_path, cut, tiny_encoder, masks):
    folder = tmp_path / "anorak"
    for part in ("image", masks):
        (folder / part).mkdir(parents=True)
    (folder / "dataset.json").write_text(json.dumps(ANORAK))
    for value, name in ANORAK["classes"].items():
        stem = f"train00{int(value) % 2}_Da382_{value}"
        Image.fromarray(cut(parse_class(name), 96)[0]).save(folder / "image" / f"{stem}.png")
        mask = np.pad(np.full((80, 80), int(value), np.uint8), 8)
        if masks == "mask":
            savemat(folder / masks / f"{stem}.mat", {"mask": mask.astype(float)})
        else:
            Image.fromarray(mask).save(folder / masks / f"{stem}.png")
    fields = find_fields(workspace, [folder])
    assert {field.group for field in fields} == {"train000", "train001"}
    assert labels_of(fields[1]) == ([Label.MICROPAPILLARY, Label.NON_TUMOUR], 0.45)
    train(fields, tmp_path / "model", Options(encoder=tiny_encoder))
    (card,) = load_model(tmp_path / "model").cards
    assert (card.classes, card.data.outlines) == ((*PATTERNS, Label.NON_TUMOUR), "structures")


def test_a_matlab_file_without_a_mask_is_refused(workspace, tmp_path):
    paths = write(tmp_path / "data", ["images/a.png"], ANORAK)
    (paths[0] / "masks").mkdir()
    savemat(paths[0] / "masks" / "a.mat", {"other": np.zeros((40, 48))})
    with pytest.raises(UserError, match=r"a\.mat: it has no array"):
        labels_of(*find_fields(workspace, paths))
