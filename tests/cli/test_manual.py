import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import painted
import samples
from shapely import box
from shapely.geometry import mapping

from napari_lacpattern.classes import PATTERNS, parse_class
from napari_lacpattern.models.loader import Loader

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def examples(language, name="commands.md"):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def test_it_builds_in_strict_mode(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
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
    runpy.run_path(str(Path(__file__).with_name("released_example.py")))
    assert all(Path(name).exists() for name in ("S27-1.pdf", "scores.png", "A2.csv"))


def test_its_study_runs(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = "\n".join(painted.rows(2, tmp_path))
    Path("study.csv").write_text(lines.replace("000,", "P1,"))
    model = painted.model(classes=PATTERNS)
    monkeypatch.setattr(Loader, "model", lambda *_: model)
    for line in filter(None, examples("sh", "studies.md")[0].splitlines()):
        listed = run(*shlex.split(line)[1:]).out
    assert "P1" in listed and "001" not in listed
    found = run("agreement", "Ann", "Ben", "--json").json
    assert (found["cases"], found["by_case"][0]["grade"]) == (1, [3, 2])
    assert Path("table.csv").read_text("utf-8-sig").splitlines()[2].startswith("001,ready,")
    run("study", "study.csv", "--out", "study.csv", "--force", fails="would replace the sheet")


def test_its_spellings_of_classes_are_known():
    rows = re.findall(r"\| (\d+) \| `(.*)` \| (.*) \|", page("files.md"))
    assert len(rows) == 10
    for number, name, others in rows:
        assert {parse_class(each) for each in (name, *others.split(", "))} == {int(number)}
