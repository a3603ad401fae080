from napari_lacpattern.classes import PATTERNS, Label


def test_the_legend_is_an_estimate_until_the_map_is_whole(window, drawn_path, tile_model):
    app = window(drawn_path)
    app.look_at((-9000, -9000))
    app.use_model(tile_model.folder)
    app.settle()
    legend = app.dock.correct.legend
    assert app.state.report.slides[0].state == "provisional"
    shares = app.state.report.measured_percent
    assert legend.amounts[Label.SOLID].text().endswith(f"≈{shares[Label.SOLID]:.0f}%")
    assert "no grade yet" in legend.summary.text()

    app.push("Analyse whole slide")
    app.settle()
    assert app.state.report.slides[0].state == "analysed"
    assert not any("≈" in legend.amounts[label].text() for label in PATTERNS)
