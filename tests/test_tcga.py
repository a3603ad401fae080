import functools
import hashlib
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import samples

from napari_lacpattern import tcga
from napari_lacpattern.errors import UserError


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A slide that a server on loopback gives in place of TCGA's."""
    slide = samples.block_slide(tmp_path / "served.svs")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(tcga, "URL", f"http://127.0.0.1:{server.server_port}/{slide.name}")
        monkeypatch.setattr(tcga, "HASH", f"md5:{hashlib.md5(slide.read_bytes()).hexdigest()}")
        monkeypatch.setenv("LACPATTERN_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield slide
        server.shutdown()


def test_it_is_fetched_once_with_progress(served):
    steps = []
    path = tcga.fetch_tcga_slide(lambda task, done, total: steps.append(done / total))
    assert path.read_bytes() == served.read_bytes() and steps[0] < 1 == steps[-1]
    served.unlink()
    assert tcga.fetch_tcga_slide() == path


def test_another_file_is_refused_and_not_kept(served, tmp_path):
    served.write_bytes(b"a proxy's error page")
    with pytest.raises(UserError, match="could not be downloaded"):
        tcga.fetch_tcga_slide()
    assert not list((tmp_path / "cache").iterdir())


def test_the_sample_menu_opens_it(served, workspace, qapp):
    from driving import Driver

    workspace.set_setting("model", "")
    app = Driver(workspace)
    app.viewer.open_sample("napari-lacpattern", "tcga")
    app.wait(lambda: app.review)
    assert app.review.slide.path.name == tcga.NAME and len(app.viewer.layers) == 3
    app.close()
