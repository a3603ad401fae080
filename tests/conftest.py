import os
import shutil
from pathlib import Path

import pytest
import samples
from hypothesis import settings

from napari_lacpattern.models.model import load_model
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.synthetic import draw_slide

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_folders(tmp_path_factory):
    """No test touches the user's workspace. Set LACPATTERN_CACHE to keep ONNX exports."""
    folder = tmp_path_factory.mktemp("home")
    os.environ["LACPATTERN_WORKSPACE"] = str(folder / "workspace")
    run = folder.parents["PYTEST_XDIST_WORKER" in os.environ]  # Workers share their exports.
    os.environ.setdefault("LACPATTERN_CACHE", str(run / "cache"))


@pytest.fixture(scope="session")
def shared_data():
    folder = os.environ.get("LACPATTERN_TEST_DATA")
    if not folder:
        pytest.skip("LACPATTERN_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("LACPATTERN_WORKSPACE", str(tmp_path / "workspace"))
    with Workspace() as workspace:
        yield workspace


@pytest.fixture(scope="session")
def drawn():
    return draw_slide(2, size_um=(3072, 2048))


@pytest.fixture(scope="session")
def drawn_path(drawn, tmp_path_factory):
    drawn.save(path := tmp_path_factory.mktemp("slides") / "drawn.svs")
    return path


@pytest.fixture(scope="session")
def quick_model(tmp_path_factory):
    """Fitted on another drawn slide."""
    folder = tmp_path_factory.mktemp("models") / "quick"
    samples.fit_quick_model(draw_slide(1, size_um=(2560, 1700)), folder)
    return load_model(folder)


@pytest.fixture(scope="session")
def tile_model(tmp_path_factory):
    """A tiny network in WSInfer's format, in the published model's geometry."""
    folder = tmp_path_factory.mktemp("models") / "tiles"
    samples.save_as_wsinfer(samples.tiny_classifier(), folder)
    return load_model(folder)


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """A file in ANORAK's format, whose weights are made up."""
    return samples.anorak_checkpoint(tmp_path_factory.mktemp("models") / "made-up.h5")


@pytest.fixture(scope="session")
def mapped_folder(drawn_path, quick_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mapped")
    with Workspace(folder) as workspace, Review.open(workspace, drawn_path) as review:
        review.mapper.use(quick_model)
        assert not review.mapper.finish()
    return folder


@pytest.fixture
def mapped(workspace, mapped_folder, drawn_path, quick_model):
    """The drawn slide's review, in the test's own workspace, with its map finished."""
    shutil.copytree(mapped_folder / "cache", workspace.cache.folder)
    with Review.open(workspace, drawn_path) as review:
        review.mapper.use(quick_model)
        yield review


@pytest.fixture
def blank(workspace, tmp_path):
    """The review of 800 × 800 µm of tissue, with glass to its right, and no model."""
    with Review.open(workspace, samples.block_slide(tmp_path / "block.svs")) as review:
        yield review
