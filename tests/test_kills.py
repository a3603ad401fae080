import soak


def test_a_kill_loses_no_finished_work(tile_model, tmp_path):
    assert soak.soak(tmp_path, tile_model, kills=len(soak.ACTIVITIES), seed=1)["editing"] > 0
