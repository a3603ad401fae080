import numpy as np
import pytest
from PIL import Image

from napari_lacpattern.classes import Label
from napari_lacpattern.geometry import Grid
from napari_lacpattern.inference.analysis import FeatureSource
from napari_lacpattern.inference.cache import SlideCache
from napari_lacpattern.models.fetching.built_in import BUILT_IN_ENCODER
from napari_lacpattern.models.kinds.encoder import Encoder
from napari_lacpattern.progress import silent
from napari_lacpattern.review.examples import sample
from napari_lacpattern.slide.slide import Slide


@pytest.mark.parametrize("width_um", [400, 1040, 1500])
def test_examples_past_the_edge_have_the_label_of_what_is_reflected_there(tmp_path, width_um):
    """Only the last 200 µm are dark. A block is 960 µm, so at 1040 the last sees nothing else."""
    pixels = np.full((480, width_um, 3), (240, 200, 220), np.uint8)
    pixels[:, -200:] = (90, 50, 140)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    slide = Slide(tmp_path / "a.png", mpp=1)
    grid = Grid.for_map(slide.extent)
    labels = np.zeros(grid.shape, np.uint8)
    labels[:, :-35], labels[:, -15:] = Label.NON_TUMOUR, Label.SOLID
    source = FeatureSource(slide, Encoder.pretrained(BUILT_IN_ENCODER), SlideCache())
    examples = sample(source, grid, labels, cells_a_class=9999, blocks_a_class=9, progress=silent)

    own, is_dark = examples.seen[:, 0], examples.labels == Label.SOLID
    distances = [
        np.linalg.norm(own - np.median(own[part], axis=0), axis=1) for part in (is_dark, ~is_dark)
    ]
    assert np.array_equal(distances[0] < distances[1], is_dark)
    assert len(examples) > np.count_nonzero(labels) / 9  # There are reflected ones.
