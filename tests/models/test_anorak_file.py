"""Reading ANORAK's checkpoint, and fetching it from a Zenodo on loopback."""

import functools
import hashlib
import json
import shutil
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import h5py
import numpy as np
import pytest
import samples

from napari_lacpattern.classes import PATTERNS, Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.models.fetching import anorak_file, zenodo
from napari_lacpattern.models.model import load_model, needs_download


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LACPATTERN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_it_is_read_once_into_a_model_folder(checkpoint, monkeypatch):
    model = load_model(checkpoint)
    assert model.info.classes == (*PATTERNS, Label.NON_TUMOUR) and not model.info.lacks
    assert model.info.outlines == "structures"
    assert {path.name for path in model.folder.iterdir()} == {"card.json", "anorak.safetensors"}
    monkeypatch.setattr(h5py, "File", None)
    assert load_model(checkpoint).info == load_model(model.source).info == model.info


def test_keras_may_have_started_its_numbers_anywhere(checkpoint, tmp_path):
    shifted = samples.anorak_checkpoint(tmp_path / "Shifted.H5", first_number=95)
    assert load_model(shifted).info.digest == load_model(checkpoint).info.digest


def replace(layers, layer, array):
    del layers[f"{layer}/{layer}/kernel:0"]
    layers[f"{layer}/{layer}/kernel:0"] = array


def add_layer(layers):
    layers.copy("conv1a", "conv1d")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda x: x.pop("res4cb_branch2a"), "res4cb_branch2a is missing"),
        (lambda x: x.pop("conv2d_7"), "18 conv2d layers, not 19: one is missing"),
        (lambda x: x.pop("dense/dense/bias:0"), "dense/bias:0 is missing"),
        (add_layer, "extra layer, conv1d"),
        (lambda x: x.create_dataset("conv1a/conv1a/bias:0", (16,), "f"), "extra array"),
        (lambda x: replace(x, "conv2d_18", np.ones((1, 1, 32, 8))), r"shape \(1, 1, 32, 8\)"),
        (lambda x: replace(x, "conv2d_18", np.full((1, 1, 32, 7), np.nan)), "finite numbers"),
        (lambda x: replace(x, "conv1a", h5py.ExternalLink("other.h5", "/x")), "is missing"),
    ],
)
def test_other_arrays_are_refused(checkpoint, tmp_path, cache, damage, cause):
    with h5py.File(path := shutil.copy(checkpoint, tmp_path / "a.h5"), "r+") as file:
        damage(file["model_weights"])
    with pytest.raises(UserError, match=f"a.h5: not ANORAK's checkpoint: .*{cause}"):
        load_model(path)
    assert not list(cache.rglob("*.safetensors"))


@pytest.mark.parametrize(("kept", "cause"), [(5_000_000, "cut short"), (0, "not an HDF5 file")])
def test_a_cut_file_is_refused(checkpoint, tmp_path, kept, cause):
    (tmp_path / "a.h5").write_bytes(checkpoint.read_bytes()[:kept])
    with pytest.raises(UserError, match=cause):
        load_model(tmp_path / "a.h5")


@pytest.fixture
def record(checkpoint, tmp_path, monkeypatch):
    """The record's fields, which the test may change, on a server that has the checkpoint."""
    data, asked = checkpoint.read_bytes(), []
    file = {"key": "my net.h5", "size": len(data), "checksum": hashlib.md5(data).hexdigest()}
    notes = {"key": "README.md", "size": 9, "checksum": f"md5:{'0' * 32}"}
    fields = {"metadata": {"license": {"id": "cc-by-nc-4.0"}}, "files": [file, notes]}

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            base = f"/api/records/{zenodo.RECORD}"
            pages = {base: json.dumps(fields).encode(), f"{base}/files/my%20net.h5/content": data}
            self.send_response(200 if self.path in pages else 404)
            self.end_headers()
            self.wfile.write(pages.get(self.path, b""))

    with HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)) as server:
        server.handle_error = lambda *_: None  # A cancelled download hangs up.
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(zenodo, "SITE", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield fields, asked
        server.shutdown()


def test_the_licence_and_size_come_before_the_only_download(record, checkpoint, caplog):
    steps = []

    def progress(task, done, total):
        assert "cc-by-nc-4.0" in caplog.text and f"{total / 1e6:.1f} MB" in caplog.text
        steps.append(done / total)

    assert needs_download("anorak")
    model = load_model("ANORAK", progress=progress)
    assert steps[0] < 1 == steps[-1] and not needs_download("anorak")
    assert (model.source, model.name) == ("anorak", "ANORAK")
    assert load_model("anorak").info.digest == load_model(checkpoint).info.digest
    assert len(record[1]) == 2


def test_a_cancelled_download_leaves_nothing(record, cache):
    def cancel(task, done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        load_model("anorak", progress=cancel)
    assert not list(cache.rglob("*"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"checksum": "md5:" + "1" * 32}, "download failed .*MD5"),
        ({"key": "weights.zip"}, "lists 0 checkpoints"),
        ({"key": "gone.h5"}, "download failed .*404"),
        ({"size": 10}, "larger than was announced"),
        ({"size": 2 * anorak_file.MAX_BYTES}, "far too large"),
        ({"checksum": None}, "not as expected"),
    ],
)
def test_a_surprise_says_how_to_download_it_by_hand(record, change, cause):
    record[0]["files"][0].update(change)
    with pytest.raises(UserError, match=f"{cause}.*/records/15272883 in a browser"):
        load_model("anorak")
    assert needs_download("anorak")


def test_so_does_a_record_that_is_not_there(record, monkeypatch):
    monkeypatch.setattr(zenodo, "SITE", f"{zenodo.SITE}/closed")
    with pytest.raises(UserError, match="could not be reached.* in a browser"):
        load_model("anorak")
