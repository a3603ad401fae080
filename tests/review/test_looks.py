import numpy as np
import pytest

from napari_lacpattern.models.kinds.encoder import EncoderSettings
from napari_lacpattern.review.kernels import fit_looks


def test_glass_against_tissue_takes_only_a_third_of_the_looks():
    random = np.random.default_rng(0)
    seen = random.normal(size=(2000, 1, 128)) + 0.3 * random.normal(size=(2000, 2, 128))
    seen[:700] = 5  # Glass is the same everywhere, and far from any tissue.
    seen = seen.astype(np.float32)
    settings = EncoderSettings(architecture="resnet18", mean=(0, 0, 0), std=(1, 1, 1))
    variances = fit_looks(seen, settings).of(seen).var(axis=0)
    assert variances.max() / variances.sum() == pytest.approx(1 / 3, abs=0.02)
