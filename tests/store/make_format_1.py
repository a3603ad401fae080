"""Makes `format-1.tar.xz`. Run it with the source of commit f7771b3 on PYTHONPATH.

The archive holds drawn slides, and the workspace, model folder and data set that that version made
of them, with the numbers that it gave. Paths in it start with /lab.
"""

import hashlib
import json
import shutil
import sqlite3
import tarfile
import tempfile
from pathlib import Path

import cv2
import numpy as np
import timm
import torch
from safetensors.torch import save_file

from napari_lacpattern.annotations.dataset import write_dataset
from napari_lacpattern.classes import Label
from napari_lacpattern.geometry import Patch
from napari_lacpattern.models.model import load_model
from napari_lacpattern.report import signing
from napari_lacpattern.report.case import Case
from napari_lacpattern.report.document import compile_document
from napari_lacpattern.report.exports.text import as_text
from napari_lacpattern.review.learning import learn
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.slide.slide import Slide
from napari_lacpattern.synthetic import draw_slide
from napari_lacpattern.synthetic.svs import write_svs
from napari_lacpattern.training.evaluation import evaluate
from napari_lacpattern.training.fields import dataset_fields
from napari_lacpattern.training.options import Options
from napari_lacpattern.training.recipes import train


def digest(data):
    return hashlib.sha256(data).hexdigest()


def draw(path, seed, dye=1.0):
    drawn = draw_slide(seed, size_um=(1024, 1024))
    pixels = cv2.resize(drawn.pixels, (256, 256), interpolation=cv2.INTER_AREA)
    write_svs(path, (243 - (243.0 - pixels) * dye).clip(0, 255).astype(np.uint8), 4.0)
    return drawn.truth[4::8, 4::8]


def save_encoder(folder):
    torch.manual_seed(0)
    arguments = {"channels": [8, 8, 16, 16], "stem_width": 8, "num_classes": 1}
    network = timm.create_model("test_resnet", **arguments)
    folder.mkdir()
    coarse = {k: (v * 16).round() / 16 for k, v in network.state_dict().items()}  # They compress.
    save_file(coarse, folder / "model.safetensors")
    config = {"architecture": "test_resnet", "pretrained_cfg": network.pretrained_cfg}
    (folder / "config.json").write_text(json.dumps(config | {"model_args": arguments}))


def square(review, x, y, side=200):
    return review.grid.polygon([(x, y), (x + side, y), (x + side, y + side), (x, y + side)])


def ownerless(file):
    return file.replace(uid=0, gid=0, uname="", gname="", deep=False)


def make(lab, workspace):
    a, b, faded, unreviewed = (lab / f"{n}.svs" for n in ("a", "b", "faded", "unreviewed"))
    truth = draw(a, 1)
    draw(b, 2)
    draw(faded, 4, dye=0.25)
    draw(unreviewed, 2, dye=0.25)
    anonymised = lab / "anonymised.svs"
    anonymised.write_bytes(a.read_bytes().replace(b"AppMag", b"XxxXxx"))

    with Review.open(workspace, a) as review:
        for label in filter(None, map(Label, np.unique(truth))):
            review.paint(Patch.trimmed(review.grid.box, truth == label), label)
        write_dataset(lab / "data", [review], mpp=8)
    save_encoder(lab / "encoder")
    train(dataset_fields(lab / "data"), lab / "model", Options(encoder=str(lab / "encoder")))
    shutil.rmtree(lab / "encoder")
    model = load_model(lab / "model")

    with Review.open(workspace, anonymised) as review:
        review.paint(square(review, 400, 400), Label.EXCLUDED)
    for path in (faded, unreviewed):
        with Review.open(workspace, path) as review:
            review.mapper.use(model)
            review.mapper.finish()
    with Review.open(workspace, b, 3.5) as review:
        review.mapper.use(model)
        review.mapper.finish()
        steps = [digest(review.cells)]
        for step in (
            lambda: review.paint(square(review, 250, 250), Label.SOLID),
            lambda: review.add_tissue(square(review, 0, 0, 80)) and review.mapper.finish(),
            lambda: learn(review),
            lambda: review.accept(square(review, 500, 300)),
        ):
            step()
            steps.append(digest(review.cells))
        review.history.undo()

    case = Case(workspace, "S1")
    case.add([b, faded])
    case.state(specimen="resection", total_size_mm=18, percent={"acinar": 70, "solid": 30})
    case.state(looked_for=[label.text for label in Label if 0 < label < 7], mucinous=False)
    signed = [signing.sign(case, "Dr A")]
    case.state(percent={"acinar": 90, "solid": 10})
    signed.append(signing.sign(case, "Dr B", "second opinion"))
    Case(workspace, "Twice").add([a, anonymised])
    drafts = {
        path.name: compile_document(Case.pooling(workspace, [path])).report.areas_mm2
        for path in (a, anonymised, b, faded, unreviewed)
    }
    return {
        "steps": steps,
        "areas": {name: {k.text: v for k, v in areas.items()} for name, areas in drafts.items()},
        "signed": [
            {"text": as_text(d.report), "files": {k: digest(v) for k, v in d.files.items()}}
            for d in signed
        ],
        "model": model.info.digest,
        "accuracy": evaluate(model, dataset_fields(lab / "data")).scores()["accuracy"],
    }


with tempfile.TemporaryDirectory() as scratch:
    lab = Path(scratch)
    with Workspace(lab / "workspace") as workspace:
        workspace.author = "reader"
        (lab / "expected.json").write_text(json.dumps(make(lab, workspace), indent=1))
    # To keep it small, one slide keeps its votes and the others their finished maps.
    for folder in lab.glob("workspace/cache/*"):
        is_b = folder.name.startswith(Slide(lab / "b.svs").fingerprint)
        for store in [*folder.glob("features-*"), *folder.glob("map-*" if is_b else "votes-*")]:
            shutil.rmtree(store)
    database = sqlite3.connect(lab / "workspace" / "reviews.sqlite", isolation_level=None)
    for table, column in [("slides", "path"), ("slides", "model"), ("case_slides", "path")]:
        database.execute(f"UPDATE {table} SET {column} = replace({column}, ?, '/lab')", [scratch])
    database.execute("VACUUM")
    database.close()
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz"), "w:xz") as archive:
        archive.add(lab, ".", filter=ownerless)
