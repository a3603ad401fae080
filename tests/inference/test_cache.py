import numpy as np
import pytest
import zarr

from napari_lacpattern.inference.cache import BlockStore


@pytest.mark.parametrize("compress", [True, False])
@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16])
def test_zarr_and_a_store_read_each_others_blocks(tmp_path, compress, dtype):
    ours, theirs = np.random.default_rng(0).integers(0, 3, (2, 5, 4, 3)).astype(dtype)
    store = BlockStore(tmp_path / "a.zarr", compress=compress)
    store.put(ours.transpose(1, 0, 2), (2, 7))
    array = zarr.open_array(tmp_path / "a.zarr")
    assert np.array_equal(array[2, 7], ours.transpose(1, 0, 2).ravel())
    array[3, 1] = theirs.ravel()
    assert np.array_equal(store.get((3, 1)), theirs.reshape(4, 5, 3))
    assert store.get((1, 3)) is None


def test_one_changed_byte_makes_a_block_missing(tmp_path):
    (store := BlockStore(tmp_path / "a.zarr", compress=False)).put(np.zeros(100, np.int8))
    (chunk,) = tmp_path.glob("a.zarr/c.*")
    chunk.write_bytes(b"\1" + chunk.read_bytes()[1:])
    assert store.get() is None
