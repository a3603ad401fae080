"""Downloads, from a hub of our own on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import huggingface_hub
import pytest
import samples
import timm
import torch
from huggingface_hub import constants, hf_api
from timm.models._hub import save_for_hf
from torch import nn

from napari_lacpattern.models.fetching import hub, reference
from napari_lacpattern.models.fetching.hub import DEFAULT_MODEL, NotServedError
from napari_lacpattern.models.kinds.encoder import Encoder
from napari_lacpattern.models.model import load_model

MAIN = "a" * 40


class Handler(BaseHTTPRequestHandler):
    """One repository under every name, with one commit."""

    def do_GET(self):
        server, path = self.server, urlsplit(self.path).path
        server.asked.append((path, self.headers["User-Agent"]))
        parts = path.strip("/").split("/")
        is_api = parts[0] == "api"
        kind, revision, *name = parts[4 if is_api else 2 :] or ["revision", "main"]
        if revision not in ("main", server.commit):
            return self.answer(404, b"", {"X-Error-Code": "RevisionNotFound"})
        files = {file.name: file.read_bytes() for file in server.folder.iterdir()}
        tags = {name: hashlib.sha1(data).hexdigest() for name, data in files.items()}
        if kind == "tree":
            tree = [
                {"type": "file", "path": n, "size": len(files[n]), "oid": tags[n]} for n in files
            ]
            return self.answer(200, json.dumps(tree).encode(), {})
        if is_api:
            info = {"id": "/".join(parts[2:4]), "sha": server.commit}
            return self.answer(200, json.dumps(info).encode(), {})
        if server.gated:
            return self.answer(403, b"", {"X-Error-Code": "GatedRepo"})
        headers = {"ETag": tags[name[0]], "X-Repo-Commit": server.commit}
        return self.answer(200, files[name[0]], headers)

    def do_HEAD(self):
        self.do_GET()

    def answer(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.commit = tmp_path / "served", MAIN
        server.asked, server.gated = [], False
        address = f"http://127.0.0.1:{server.server_port}"
        files = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", files)
        monkeypatch.setattr(hf_api.api, "endpoint", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        huggingface_hub.close_session()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
    huggingface_hub.close_session()


def answering_as_published():
    """A ResNet whose bias is set so that it gives the reference value."""
    network = timm.create_model("test_resnet", num_classes=6).eval()
    statistics = samples.PUBLISHED_CONFIG["transform"][-1]["arguments"]
    mean, std = (torch.tensor(statistics[name]) for name in ("mean", "std"))
    colour = (torch.tensor(reference.COLOUR) / 255 - mean) / std
    with torch.no_grad():
        logits = network(colour.view(1, 3, 1, 1).expand(1, 3, 224, 224))[0]
        network.fc.bias += torch.tensor(reference.ANSWER).log() - logits
    return network


class Writing(nn.Module):
    def __init__(self, path):
        super().__init__()
        self.path = path

    def forward(self, logits):
        if logits.numel() > 0:
            torch.save(logits, self.path)
        return logits


class Restoring(nn.Identity):
    @torch.jit.export
    def __getstate__(self) -> bool:
        return self.training

    @torch.jit.export
    def __setstate__(self, training: bool) -> None:
        self.training = training


def test_the_pinned_revision_is_taken_if_it_exists_and_no_telemetry_goes_with_it(server):
    samples.save_as_wsinfer(samples.tiny_classifier(), server.folder)
    server.commit = hub._PINNED[DEFAULT_MODEL]
    assert load_model(DEFAULT_MODEL).folder.name == server.commit
    assert not [path for path, agent in server.asked if "main" in path or "torch/" in agent]


def test_main_stands_in_if_it_gives_the_reference_value_and_then_needs_no_network(server):
    samples.save_as_wsinfer(answering_as_published(), server.folder)
    assert not hub.is_on_disk(DEFAULT_MODEL) and not server.asked
    assert load_model(DEFAULT_MODEL).folder.name == MAIN
    server.asked.clear()
    assert hub.is_on_disk(DEFAULT_MODEL) and load_model(DEFAULT_MODEL).folder.name == MAIN
    assert not server.asked


@pytest.mark.parametrize("cause", ["reference value", "aten::save", "outside its network"])
def test_any_other_main_is_refused_for_good(server, tmp_path, cause):
    endings = {
        "reference value": nn.Softsign(),
        "aten::save": Writing(str(written := tmp_path / "written")),
        "outside its network": Restoring(),
    }
    samples.save_as_wsinfer(nn.Sequential(answering_as_published(), endings[cause]), server.folder)
    for _ in range(2):
        with pytest.raises(NotServedError, match=f"`main` is refused: .*{cause}"):
            load_model(DEFAULT_MODEL)
    assert not hub.is_on_disk(DEFAULT_MODEL) and not written.exists()


def test_a_gated_model_says_how_to_get_it(server):
    samples.save_as_wsinfer(samples.tiny_classifier(), server.folder)
    server.gated = True
    with pytest.raises(NotServedError, match="accept its licence.*hf auth login"):
        load_model("lab/gated")
    assert not hub.is_on_disk("lab/gated")


@pytest.mark.parametrize("has_both", [False, True])
def test_a_pickle_is_downloaded_only_where_there_is_nothing_else(server, has_both):
    network = timm.create_model("test_resnet")
    save_for_hf(network, server.folder, safe_serialization=has_both and "both")
    assert Encoder.pretrained("lab/encoder").weights.suffix == ".safetensors"
    assert any(path.endswith(".bin") for path, _ in server.asked) != has_both
    server.asked.clear()
    assert hub.is_on_disk("lab/encoder") and Encoder.pretrained("lab/encoder")
    assert not server.asked


def test_a_timeout_of_years_still_downloads(server, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    samples.save_as_wsinfer(samples.tiny_classifier(), server.folder)
    assert load_model("someone/their-model").folder.name == server.commit
