import numpy as np
import psutil
import samples
from distributed import Client, LocalCluster

from napari_lacpattern.app import cohort
from napari_lacpattern.classes import Label
from napari_lacpattern.review.learning import learn
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace


def test_a_cluster_that_loses_a_worker_gives_this_machines_maps(
    workspace, tile_model, drawn_path, tmp_path, monkeypatch
):
    slides = [drawn_path, *(samples.block_slide(tmp_path / f"{n}.svs", n) for n in range(2))]
    (bad := tmp_path / "bad.svs").write_bytes(b"not a slide")
    here = Workspace(tmp_path / "here")
    assert not any(s.problem for s in cohort.predict(here, slides, tile_model))

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        workers, killed = client.run(lambda: psutil.Process().pid), []

        def kill_a_busy_worker(task, done, total):
            while not killed:
                if any(workspace.cache.folder.glob("*/votes-*/c.*")):
                    busy = next(worker for worker, tasks in client.processing().items() if tasks)
                    killed.append(psutil.Process(workers.pop(busy)))
                    killed[0].kill()

        monkeypatch.setattr(tile_model.networks[0], "predict", None)  # Only the workers' can run.
        results = cohort.predict(
            workspace,
            [bad, *slides],
            tile_model,
            scheduler=cluster.scheduler_address,
            progress=kill_a_busy_worker,
        )
        assert [slide.state for slide in results] == ["failed", *["analysed"] * 3]
        (survivor,) = map(psutil.Process, workers.values())
        assert not [file for file in survivor.open_files() if "sqlite" in file.path]
    for slide in slides:
        assert np.array_equal(Review.open(workspace, slide).cells, Review.open(here, slide).cells)


def test_a_slide_that_was_taught_by_examples_is_not_given_a_model_on_a_cluster(mapped):
    labels = mapped.labels()
    mapped.mapper.use(None)
    for label in (Label.SOLID, Label.NON_TUMOUR):
        mapped.paint(mapped.grid.stroke([samples.heart_of(labels, label)], 100), label)
    learn(mapped)

    with LocalCluster(host="127.0.0.1", n_workers=0, dashboard_address=None) as cluster:
        options = {"scheduler": cluster.scheduler_address}
        (slide,) = cohort.predict(mapped.workspace, [mapped.slide.path], **options)
    assert (
        slide.model == mapped.mapper.info.title and slide.state == "corrected" and not slide.problem
    )
