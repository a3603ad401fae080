import numpy as np
import pytest
import samples
from PIL import Image
from torchvision.transforms.functional import adjust_hue

from napari_lacpattern.classes import Label
from napari_lacpattern.inference.analysis import FeatureSource
from napari_lacpattern.inference.cache import SlideCache
from napari_lacpattern.models.kinds.dense import CLOSE_UP
from napari_lacpattern.models.kinds.encoder import Encoder, unpack
from napari_lacpattern.progress import silent
from napari_lacpattern.slide.slide import Slide
from napari_lacpattern.training import quick
from napari_lacpattern.training.fields import dataset_fields
from napari_lacpattern.training.staining import Restained


@pytest.fixture
def encoder():
    return Encoder.pretrained(**CLOSE_UP, block_cells=16)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_the_features_of_a_turned_block_lie_over_their_tissue(tmp_path, encoder, turns):
    pixels = np.full((400, 400, 3), samples.GLASS, np.uint8)
    pixels[32:128, 32:224] = samples.stained((96, 192))
    with Slide(samples.write_slide(tmp_path / "a.svs", pixels, 1)) as slide:
        sources = FeatureSource(slide, encoder, SlideCache()), Restained(slide, encoder, turns, 0)
        plain, varied = (unpack(source[0, 0])[0].mean(axis=2) for source in sources)
    fits = [np.corrcoef(plain.ravel(), np.rot90(varied, n).ravel())[0, 1] for n in range(4)]
    assert np.argmax(fits) == 0 and not np.array_equal(plain, varied)


def test_quick_holds_up_on_real_tissue_in_another_hue(shared_data, make_dataset, encoder):
    folder, redder = shared_data / "wsss4luad", {}
    classes = np.array([0, Label.TUMOUR, Label.NON_TUMOUR, Label.NON_TUMOUR], np.uint8)
    for path in sorted(folder.glob("test/images/*"))[::3]:
        mask = np.asarray(Image.open(folder / "test" / "masks" / f"{path.stem}.png"))
        redder[path.stem] = np.asarray(adjust_hue(Image.open(path), 0.04)), classes[mask]
    scored = quick.gather(make_dataset(redder), encoder, silent, vary=False)
    varied = quick.gather(dataset_fields(folder / "train")[::3], encoder, silent)
    plain = [part._replace(to_fit=part.to_score) for part in varied]
    before, after = (
        quick.confusion(quick.fit(each, encoder).head, scored).f1[Label.TUMOUR]
        for each in (plain, varied)
    )
    assert after > before + 0.03
