import itertools

import numpy as np
import pytest
from skimage.color import rgb2lab

from napari_lacpattern.classes import PATTERNS, Label, find_class

# Viénot, Brettel and Mollon 1999, in linear RGB.
VISION = {
    "normal": np.eye(3),
    "protanopia": [[0.11238, 0.88762, 0], [0.11238, 0.88762, 0], [0.00401, -0.00401, 1]],
    "deuteranopia": [[0.29275, 0.70725, 0], [0.29275, 0.70725, 0], [-0.02234, 0.02234, 1]],
}


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("Solid", Label.SOLID),
        ("MP", Label.MICROPAPILLARY),
        ("micro-papillary pattern", Label.MICROPAPILLARY),
        (" Non-tumor ", Label.NON_TUMOUR),
        ("NON_TUMOUR", Label.NON_TUMOUR),
        ("complex glandular", Label.CRIBRIFORM),
        ("Tumor", Label.TUMOUR),
        ("solid?? or acinar", None),
        ("", None),
    ],
)
def test_names_are_matched_by_spelling_and_never_guessed(name, label):
    assert find_class(name) is label


@pytest.mark.parametrize("vision", VISION)
@pytest.mark.parametrize("tissue", [(235, 160, 200), (120, 60, 150)], ids=["eosin", "haematoxylin"])
def test_patterns_can_be_told_apart_over_tissue(vision, tissue):
    def seen(label):
        linear = ((0.4 * np.array(label.rgb) + 0.6 * np.array(tissue)) / 255) ** 2.2
        return rgb2lab((VISION[vision] @ linear).clip(0, 1) ** (1 / 2.2))

    for one, other in itertools.combinations([*PATTERNS, Label.NON_TUMOUR], 2):
        assert np.linalg.norm(seen(one) - seen(other)) > 8, (one, other)
