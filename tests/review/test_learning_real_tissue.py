"""Learning on real lung adenocarcinoma. The classes of the three regions only tell them apart."""

import numpy as np
import pytest
import samples
from PIL import Image

from napari_lacpattern.classes import Label
from napari_lacpattern.models.model import load_model
from napari_lacpattern.review.learning import learn, save_model
from napari_lacpattern.review.review import Review

KINDS = (Label.ACINAR, Label.PAPILLARY, Label.SOLID)
SIDE_UM, TILES = 896, 3


@pytest.fixture
def mosaic(shared_data, workspace, tmp_path):
    """A review of 3 × 3 turned copies of the regions, and the kind of each cell."""
    paths = sorted(shared_data.glob("luad-regions/*.jpg"))
    regions = [np.asarray(Image.open(path).resize((SIDE_UM,) * 2)) for path in paths]
    layout = np.add.outer(range(TILES), range(TILES)) % len(KINDS)
    rows = [[np.rot90(regions[kind], turn) for kind in row] for turn, row in enumerate(layout)]
    pixels = np.vstack([np.hstack(row) for row in rows])
    glass = np.pad(pixels, ((0, 400), (0, 0), (0, 0)), constant_values=samples.GLASS)
    with Review.open(workspace, samples.write_slide(tmp_path / "mosaic.svs", glass)) as review:
        kinds = np.zeros(review.grid.shape, np.uint8)
        tiled = np.take(KINDS, layout).repeat(SIDE_UM // 8, 0).repeat(SIDE_UM // 8, 1)
        kinds[: len(tiled)] = tiled
        yield review, kinds * review.tissue


def paint(review, tile, label, radius_um):
    centre = ((tile + 0.5) * SIDE_UM, SIDE_UM / 2)
    review.paint(review.grid.stroke([centre], radius_um), label)


@pytest.mark.parametrize("tile", range(TILES))
def test_correcting_one_kind_of_tumour_leaves_the_others_as_they_were(mosaic, tile, tmp_path):
    review, kinds = mosaic
    for each, kind in enumerate(KINDS):
        paint(review, each, kind, 400)
    learn(review)
    save_model(review, tmp_path / "three")
    while review.history.undo():
        pass
    review.mapper.use(load_model(tmp_path / "three"))
    review.mapper.finish()
    before = review.labels()
    assert all((before[kinds == kind] == kind).mean() > 0.8 for kind in KINDS)

    def moved(radius_um):
        paint(review, tile, Label.MICROPAPILLARY, radius_um)
        learn(review)
        return (review.labels() != before) & (review.corrections() == 0)

    assert moved(60)[review.tissue].mean() < 0.02
    after = moved(300)
    for kind in KINDS:
        share = after[kinds == kind].mean()
        assert share > 0.3 if kind is KINDS[tile] else share < 0.05
