"""What a fresh process imports, and that it stays off the network."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import samples
from npe2 import PluginManifest

from napari_lacpattern.models import hub
from napari_lacpattern.models.encoder import Encoder

_RECORDING_CONNECTIONS = """
import sys
attempts = []
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        attempts.append(arguments)
        raise OSError("no network in this test")
sys.addaudithook(refuse)
"""


def python(code, *arguments, **environment):
    folders = filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(folders)} | environment
    command = [sys.executable, "-c", code, *map(str, arguments)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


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


def test_with_its_models_on_disk_the_window_opens_no_connection(workspace, tile_model, tmp_path):
    """The default model and the encoder lie in the hub's cache, as after their first use."""
    cache = tmp_path / "hub"
    repository = cache / f"models--{hub.DEFAULT_MODEL.replace('/', '--')}"
    shutil.copytree(tile_model.folder, repository / "snapshots" / hub._PINNED[hub.DEFAULT_MODEL])
    encoder = Encoder.pretrained().weights.parents[2]
    shutil.copytree(encoder, cache / encoder.name)
    code = """
from pathlib import Path
from driving import Driver
from napari_lacpattern.review.workspace import Workspace
slide, pdf = map(Path, sys.argv[1:])
app = Driver(Workspace(), [slide])
app.wait(lambda: app.review and app.review.totals.coverage == 1)
app.key("D"); app.key("Shift+P"); app.drag((200, 200), (400, 400)); app.key("Shift+J")
app.wait(lambda: app.message.startswith("Learned"))
app.dock.result.export_to(pdf)
app.wait(pdf.exists)
print(app.review.mapper.base_info.source, app.errors, attempts)
app.close()
"""
    slide = samples.block_slide(tmp_path / "a.svs")
    out = python(_RECORDING_CONNECTIONS + code, slide, tmp_path / "a.pdf", HF_HUB_CACHE=str(cache))
    assert out == f"{hub.DEFAULT_MODEL} [] []\n"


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
from napari_lacpattern.cli import main
sys.stderr = sys.stdout
assert main(["predict", sys.argv[1]]) == 1 and attempts
"""
    slide = samples.block_slide(tmp_path / "a.svs")
    out = python(_RECORDING_CONNECTIONS + code, slide, HF_HUB_CACHE=str(tmp_path / "hub"))
    assert out.count("\n") == 1 and hub.DEFAULT_MODEL in out and "model folder" in out
