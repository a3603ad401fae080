"""What a fresh process imports, and that it stays off the network."""

import os
import pickle
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import samples
from npe2 import PluginManifest

from napari_lacpattern.classes import Label
from napari_lacpattern.models.fetching import hub
from napari_lacpattern.models.kinds.encoder import Encoder
from napari_lacpattern.review.review import Review

_NO_NETWORK = ["unshare", "--map-root-user", "--net"]
_STRACE = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=connect,sendto,sendmsg,sendmmsg"]


def python(code, *arguments, under=(), **environment):
    folders = filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
    # What this process set as it imported the product, the child must set for itself.
    inherited = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    environment = inherited | {"PYTHONPATH": os.pathsep.join(folders)} | environment
    command = [*under, sys.executable, "-c", code, *map(str, arguments)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


@pytest.fixture
def attempts(tmp_path):
    """Runs Python with no network. Returns the system calls by which any of its threads, libraries
    or children tried to reach an address, or to look one up."""
    under = [*_NO_NETWORK, *_STRACE, f"--output={(trace := tmp_path / 'trace')}"]
    if not all(map(shutil.which, ("unshare", "strace"))):
        pytest.skip("it needs unshare and strace")
    if subprocess.run([*under, "true"], capture_output=True).returncode:
        pytest.skip("no process can be traced in a network namespace here")

    def attempts(code, *arguments, **environment):
        python(code, *arguments, under=under, **environment)
        calls = trace.read_text().splitlines()
        return [call for call in calls if "AF_INET" in call or "systemd/resolve" in call]

    return attempts


def test_the_manifest_is_valid_and_its_commands_import_no_torch():
    manifest = PluginManifest.from_distribution("napari-lacpattern")
    manifest.validate_imports()
    names = [command.python_name for command in manifest.contributions.commands]
    code = "import pkgutil, sys; list(map(pkgutil.resolve_name, sys.argv[1:])); print(*sys.modules)"
    assert not {"torch", "timm"} & set(python(code, *names).split())


def test_help_imports_nothing_of_weight():
    code = "import sys, napari_lacpattern.cli as c; c.build_parser(); print(*sys.modules)"
    assert not {"numpy", "pydantic"} & set(python(code).split())


def test_an_exported_model_runs_without_torch_qt_or_napari(workspace, tile_model, tmp_path):
    tile_model.warm_up()
    code = """
import sys
sys.modules.update(dict.fromkeys(["torch", "timm", "napari", "qtpy"]))
from napari_lacpattern.cli import main
assert main(["predict", sys.argv[1], "--model", sys.argv[2], "--device", "cpu"]) == 0
assert main(["report", sys.argv[1]]) == 0
"""
    out = python(code, samples.block_slide(tmp_path / "a.svs"), tile_model.folder)
    assert "covers 100%" in out


def test_the_trace_sees_a_connection_by_a_childs_native_code(attempts):
    child = """
import ctypes, socket, struct
libc = ctypes.CDLL(None)
address = struct.pack("H", socket.AF_INET) + struct.pack("!H4B8x", 9, 127, 0, 0, 1)
libc.connect(libc.socket(socket.AF_INET, socket.SOCK_STREAM, 0), address, len(address))
"""
    code = "import subprocess, sys; subprocess.run([sys.executable, '-c', sys.argv[1]], check=True)"
    (attempt,) = attempts(code, child)
    assert "127.0.0.1" in attempt


def test_with_its_models_on_disk_nothing_tries_to_connect(
    attempts, workspace, tile_model, tmp_path
):
    """The model and the encoder lie in the hub's cache, as after their first use."""
    cache = tmp_path / "hub"
    repository = cache / f"models--{hub.DEFAULT_MODEL.replace('/', '--')}"
    shutil.copytree(tile_model.folder, repository / "snapshots" / hub._PINNED[hub.DEFAULT_MODEL])
    encoder = Encoder.pretrained().weights.parents[2]
    shutil.copytree(encoder, cache / encoder.name)
    with Review.open(workspace, samples.block_slide(tmp_path / "a.svs")) as review:
        review.paint(samples.rectangle(10, 10, 35, 35), Label.PAPILLARY)
        review.paint(samples.rectangle(55, 55, 80, 80), Label.SOLID)
    samples.block_slide(tmp_path / "b.svs", seed=1)
    code = """
import os, sys
from pathlib import Path
from driving import Driver
from napari_lacpattern.cli import main
from napari_lacpattern.review.workspace import Workspace
os.chdir(sys.argv[1])
assert main(["predict", "b.svs", "--model", sys.argv[2]]) == 0
assert main(["train", "a.svs", "--out", "trained"]) == 0
assert main(["report", "b.svs", "--out", "b.pdf"]) == 0
app = Driver(Workspace(), [Path("a.svs").absolute()], sys.argv[2])
app.wait(lambda: app.review and app.review.totals.coverage == 1)
app.key("Shift+J")
app.wait(lambda: app.message.startswith("Learned"))
assert app.review.mapper.base_info.source == sys.argv[2] and not app.errors
app.close()
"""
    caches = {"HF_HUB_CACHE": str(cache), "XDG_CACHE_HOME": str(tmp_path / "caches")}
    assert attempts(code, tmp_path, hub.DEFAULT_MODEL, **caches) == []
    assert not list(tmp_path.rglob(".onnxruntime")), "ONNX Runtime has stored a device id"
    assert (tmp_path / "b.pdf").exists() and (tmp_path / "trained" / "card.json").exists()


def test_a_process_that_only_unpickles_a_job_has_telemetry_off_for_its_children():
    code = """
import os, pickle, subprocess, sys
pickle.loads(bytes.fromhex(sys.argv[1]))
child = "import os; print(*(os.environ[f'{n}_DISABLE_TELEMETRY'] for n in ('ORT', 'HF_HUB')))"
subprocess.run([sys.executable, "-c", child])
"""
    allowed = {"ORT_DISABLE_TELEMETRY": "0", "HF_HUB_DISABLE_TELEMETRY": "0"}
    assert python(code, pickle.dumps(hub.is_on_disk).hex(), **allowed) == "1 1\n"


def test_a_model_that_is_not_served_is_named_with_the_ways_forward(workspace, tmp_path):
    code = """
import sys
from napari_lacpattern.cli import main
sys.stderr = sys.stdout
assert main(["predict", sys.argv[1], "--model", sys.argv[2]]) == 1
"""
    slide = samples.block_slide(tmp_path / "a.svs")
    with socket.socket() as deaf:  # It holds a port, and does not listen.
        deaf.bind(("127.0.0.1", 0))
        no_hub = {"HF_ENDPOINT": "http://{}:{}".format(*deaf.getsockname()), "no_proxy": "*"}
        out = python(code, slide, hub.DEFAULT_MODEL, HF_HUB_CACHE=str(tmp_path / "hub"), **no_hub)
    assert out.count("\n") == 1 and hub.DEFAULT_MODEL in out and "model folder" in out
