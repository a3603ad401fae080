"""What an export may replace, and what it may say."""

import getpass
import json
from dataclasses import replace

import pytest
import samples

from napari_lacpattern.annotations.formats import read_annotations
from napari_lacpattern.annotations.transfer import export_annotations, import_annotations
from napari_lacpattern.classes import Label
from napari_lacpattern.files import NotReplacedError
from napari_lacpattern.report.case import Case
from napari_lacpattern.report.document import compile_document
from napari_lacpattern.report.exports import write_report
from napari_lacpattern.review.review import Review
from napari_lacpattern.training.fields import dataset_fields

THEIRS = b'<Annotations MicronsPerPixel="1"><Annotation Name="mine"/></Annotations>'


def corrected(workspace, path, seed=0):
    path.parent.mkdir(exist_ok=True)
    with Review.open(workspace, samples.block_slide(path, seed)) as review:
        review.paint(samples.rectangle(5, 5, 30, 30), Label.SOLID)
    return path


def test_a_batch_is_refused_whole_where_a_viewer_keeps_its_own_outlines(run, workspace, tmp_path):
    folder = tmp_path / "slides"
    for seed, name in enumerate("AB"):
        corrected(workspace, folder / f"{name}.svs", seed)
    samples.block_slide(folder / "C.svs", seed=2)
    for name in "BC":
        (folder / f"{name}.xml").write_bytes(THEIRS)
    command = ["export", folder, "--format", "imagescope", "--out", folder]
    run(*command, fails="B.xml: not replaced")
    assert not (folder / "A.xml").exists() and (folder / "B.xml").read_bytes() == THEIRS
    run(*command, "--force")
    run(*command)
    assert list(read_annotations(folder / "B.xml").regions) == ["solid"]
    assert (folder / "C.xml").read_bytes() == THEIRS


def test_no_force_replaces_a_slide(run, workspace, tmp_path):
    before = (slide := corrected(workspace, tmp_path / "a.svs")).read_bytes()
    run("export", slide, "--format", "asap", "--out", slide, "--force", fails="not an annotation")
    assert slide.read_bytes() == before


def test_a_report_does_not_replace_outlines(workspace, tmp_path):
    document = compile_document(Case.pooling(workspace, [corrected(workspace, tmp_path / "A.svs")]))
    (path := tmp_path / "A.json").write_text('{"type": "FeatureCollection", "features": []}')
    with pytest.raises(NotReplacedError):
        write_report(document, path)
    assert "features" in json.loads(path.read_bytes())
    write_report(document, path, force=True)
    assert "coverage" in json.loads(path.read_bytes())


def test_names_leave_in_a_data_set_only_on_request(
    run, workspace, tile_model, tmp_path, monkeypatch
):
    monkeypatch.setattr(getpass, "getuser", lambda: "Okafor")
    slide = corrected(workspace, tmp_path / "Nguyen" / "Smith_John_A1.svs")
    (case := Case(workspace, "Kowalski")).add([slide])
    with Review.open(workspace, slide) as review:
        review.mapper.use(replace(tile_model, name="Tanaka", source=str(tmp_path / "Tanaka")))
        export_annotations(review, outlines := tmp_path / "Garcia.geojson", "geojson")
        import_annotations(review, outlines)
        author = review.history.edits[0].author

    def names_in(folder, *options):
        run("export", slide, "--format", "dataset", "--out", folder, *options)
        files = [path for path in folder.rglob("*") if path.is_file()]
        text = b" ".join(bytes(path.relative_to(folder)) + path.read_bytes() for path in files)
        names = (author, "Nguyen", "Smith_John", "Kowalski", "Tanaka", "Garcia")
        return {name for name in names if name.encode() in text}

    assert not names_in(tmp_path / "plain")
    assert {field.group for field in dataset_fields(tmp_path / "plain")} == {case.id}
    kept = names_in(tmp_path / "named", "--keep-names")
    assert kept == {author, "Smith_John", "Tanaka", "Garcia"}
