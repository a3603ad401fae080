import numpy as np

from napari_lacpattern.models.export import GRAPH, WEIGHTS, exported
from napari_lacpattern.models.session import Session


def test_an_export_that_has_lost_a_file_is_made_again(tile_model):
    blueprint = tile_model.networks[0].runner.blueprint
    tiles = np.full((2, blueprint.input_px, blueprint.input_px, 3), (200, 90, 160), np.uint8)
    before = Session((folder := exported(blueprint)) / GRAPH, blueprint.input_px)(tiles)
    (folder / WEIGHTS).unlink()
    assert exported(blueprint) == folder
    assert (folder / WEIGHTS).exists()
    assert np.array_equal(Session(folder / GRAPH, blueprint.input_px)(tiles), before)
