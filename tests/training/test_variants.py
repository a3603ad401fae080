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
from napari_lacpattern.training.variants import Variant


@pytest.fixture(scope="module")
def encoder():
    return Encoder.pretrained(**CLOSE_UP, block_cells=16)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_the_features_of_a_turned_block_lie_over_their_tissue(tmp_path, encoder, turns):
    pixels = np.full((400, 400, 3), samples.GLASS, np.uint8)
    pixels[32:128, 32:224] = samples.stained((96, 192))
    with Slide(samples.write_slide(tmp_path / "a.svs", pixels, 1)) as slide:
        sources = FeatureSource(slide, encoder, SlideCache()), Variant(slide, encoder, turns, 0)
        plain, varied = (unpack(source[0, 0])[0][2:-2, 2:-2].mean(axis=2) for source in sources)
    whole = sources[1].whole
    fits = [np.corrcoef(plain[whole], np.rot90(varied, n)[whole])[0, 1] for n in range(4)]
    assert np.argmax(fits) == 0 and not np.array_equal(plain, varied)


@pytest.fixture(scope="module")
def before_and_after(shared_data, encoder):
    """Heads for real tissue, fitted without the variants and with them."""
    varied = quick.gather(dataset_fields(shared_data / "wsss4luad/train")[::3], encoder, silent)
    plain = [part._replace(varied=[]) for part in varied]
    return [quick.fit(each, encoder).head for each in (plain, varied)]


def unseen(shared_data):
    folder = shared_data / "wsss4luad" / "test"
    classes = np.array([0, Label.TUMOUR, Label.NON_TUMOUR, Label.NON_TUMOUR], np.uint8)
    for path in sorted(folder.glob("images/*"))[::3]:
        mask = np.asarray(Image.open(folder / "masks" / f"{path.stem}.png"))
        yield path.stem, Image.open(path), classes[mask]


def test_quick_holds_up_on_real_tissue_in_another_hue(
    shared_data, make_dataset, encoder, before_and_after
):
    redder = {n: (np.asarray(adjust_hue(x, 0.04)), mask) for n, x, mask in unseen(shared_data)}
    scored = quick.gather(make_dataset(redder), encoder, silent, vary=False)
    before, after = (quick.confusion(head, scored).f1[Label.TUMOUR] for head in before_and_after)
    assert after > before + 0.03


def test_quick_does_not_take_the_rim_of_a_section_for_tumour(
    shared_data, make_dataset, encoder, before_and_after
):
    rims = {}
    for name, picture, mask in unseen(shared_data):
        pixels, mask = np.asarray(picture)[:224, :224], mask[:224, :224]
        mask[24:-24, 24:-24] = 0
        on_glass = np.pad(pixels, [(48, 48), (48, 48), (0, 0)], constant_values=samples.GLASS)
        rims[name] = on_glass, np.pad(mask, 48)
    scored = quick.gather(make_dataset(rims), encoder, silent, vary=False)
    before, after = (
        quick.confusion(head, scored).areas[Label.NON_TUMOUR, Label.TUMOUR]
        for head in before_and_after
    )
    assert after < 0.7 * before
