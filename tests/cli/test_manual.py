import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import samples
from shapely import box
from shapely.geometry import mapping

from napari_lacpattern.classes import parse_class

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", page("commands.md"), re.DOTALL)


def test_it_builds_in_strict_mode(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--quiet", "--site-dir", tmp_path]
    assert subprocess.run(command, cwd=ROOT).returncode == 0


def test_its_examples_run(run, quick_model, drawn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(quick_model.folder, "my-model")
    Path("slides").mkdir()
    for name, left in {"A1": 600, "A2": 1500}.items():
        samples.write_slide(f"slides/{name}.svs", drawn.pixels[400:1200, left : left + 850])
    features = [
        {"type": "Feature", "geometry": mapping(box(x, 300, x + 200, 500)), "properties": named}
        for x, named in [(200, {"name": "Region 1"}), (500, {"name": "Acinar"})]
    ]
    Path("A1.geojson").write_text(json.dumps(features))
    for line in "".join(examples("sh")).splitlines():
        run(*shlex.split(line)[1:])
    (script,) = examples("python")
    exec(script, {})
    assert all(Path(name).exists() for name in ("S27-1.pdf", "scores.png", "A2.csv"))


def test_its_spellings_of_classes_are_known():
    rows = re.findall(r"\| (\d+) \| `(.*)` \| (.*) \|", page("files.md"))
    assert len(rows) == 10
    for number, name, others in rows:
        assert {parse_class(each) for each in (name, *others.split(", "))} == {int(number)}
