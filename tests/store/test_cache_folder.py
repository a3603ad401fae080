import os

import numpy as np

from napari_lacpattern.inference.cache import SlideCache
from napari_lacpattern.store.cache_folder import CacheFolder


def fill(cache, key, kind="features", block=(0, 0)):
    store = SlideCache(cache.use(key, 1)).store(kind, 1, compress=False)
    store.put(np.zeros(100_000, np.uint8), block)


def on_disk(cache):
    return sum(file.stat().st_size for file in cache.folder.glob("*/*/*"))


def test_only_stores_that_have_changed_are_counted_again(tmp_path, monkeypatch):
    cache = CacheFolder(tmp_path / "cache", tmp_path / "kept")
    for key in "abc":
        fill(cache, key)
    for store in cache.folder.glob("*/*"):
        os.utime(store, (1, 1))
    cache.trim()
    fill(cache, "b", block=(0, 1))
    listed, real = [], os.scandir
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", lambda path: listed.append(path) or real(path))
        size = CacheFolder(cache.folder, tmp_path / "kept").size
    stores = [path.path for path in listed if getattr(path, "name", "").endswith(".zarr")]
    assert stores == [str(cache.folder / "b-1" / "features-1.zarr")]
    assert size == on_disk(cache)
    (cache.folder / "sizes.json").write_text('{"a-1/features-1.zarr": 3')
    assert cache.size == size


def test_features_go_first_then_the_oldest_slides_and_never_the_last(tmp_path):
    cache = CacheFolder(tmp_path / "cache", tmp_path / "kept")
    for time, key in enumerate("bac"):
        fill(cache, key)
        fill(cache, key, "votes")
        os.utime(cache.use(key, 1), (time, time))

    def left(limit_gb):
        cache.trim(limit_gb)
        return sorted(store.parent.name[0] + store.name[0] for store in cache.folder.glob("*/*"))

    assert left(0.00055) == ["af", "av", "bv", "cf", "cv"]
    assert left(0.00035) == ["av", "cf", "cv"]
    assert left(0) == ["cf", "cv"]
