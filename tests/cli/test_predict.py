import json
import shutil

import samples

from napari_lacpattern import Label, learn


def test_a_model_that_was_retrained_in_its_folder_leaves_the_map(run, tile_model, tmp_path, caplog):
    model = shutil.copytree(tile_model.folder, tmp_path / "model")
    slide = samples.block_slide(tmp_path / "a.svs")
    before = run("predict", slide, "--model", model, "--json").json
    names = samples.PUBLISHED_CONFIG["class_names"][::-1]
    config = samples.PUBLISHED_CONFIG | {"class_names": names}
    (model / "config.json").write_text(json.dumps(config))
    assert run("predict", slide, "--json").json == before
    assert "keeps its map" in caplog.text and "has changed" in caplog.text
    assert run("predict", slide, "--model", model, "--json").json != before


def test_a_far_too_coarse_slide_is_mapped_only_on_request(run, tile_model, tmp_path):
    command = [
        "predict",
        samples.block_slide(tmp_path / "a.svs", mpp=4),
        "--model",
        tile_model.folder,
    ]
    run(*command, fails="3 times as coarse")
    run(*command, "--coarse")


def test_info_changes_nothing(run, tmp_path):
    slide = samples.block_slide(tmp_path / "a.svs")
    assert run("info", slide, "--mpp", "0.5", "--json").json["mpp"] == 0.5
    assert run("info", slide, "--json").json["mpp"] == 1


def test_the_cohorts_table_replaces_only_its_own_file(run, tile_model, tmp_path):
    (table := tmp_path / "mine.csv").write_text("my own work")
    command = ["predict", samples.block_slide(tmp_path / "a.svs"), "--model", tile_model.folder]
    run(*command, "--out", table, fails="--force")
    assert table.read_text() == "my own work"
    run(*command, "--out", table, "--force")
    run(*command, "--out", table)


def test_the_model_column_is_the_base_models_own(run, mapped):
    before = run("report", mapped.slide.path, "--json").json["model_percent"]
    mapped.paint(samples.largest_piece(mapped.labels() == Label.PAPILLARY), Label.SOLID)
    learn(mapped)
    mapped.mapper.finish()
    assert run("report", mapped.slide.path, "--json").json["model_percent"] == before
    mapped.mapper.use(None)
    mapped.paint(samples.rectangle(100, 100, 130, 130), Label.ACINAR)
    learn(mapped)
    mapped.mapper.finish()
    assert run("report", mapped.slide.path, "--json").json["model_percent"] is None
