import io

import samples
from PIL import Image

from napari_lacpattern.report import pictures
from napari_lacpattern.report.case import Case
from napari_lacpattern.report.document import compile_document


def test_the_maps_of_a_large_case_share_the_pixels_of_a_few(workspace, tmp_path, monkeypatch):
    assert pictures.map_side(1) == pictures.map_side(12) == 1100
    assert 200 * pictures.map_side(200) ** 2 < 13 * 1100**2
    monkeypatch.setattr(pictures, "_FULL_SIZE_MAPS", 1)
    paths = [samples.block_slide(tmp_path / f"{seed}.svs", seed) for seed in range(4)]
    files = compile_document(Case.pooling(workspace, paths), illustrated=True).files
    sides = [max(Image.open(io.BytesIO(data)).size) for data in files.values()]
    assert len(sides) == 4 and all(550 <= side <= 551 for side in sides)
