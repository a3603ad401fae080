"""A drawn H&E slide of lung adenocarcinoma with a known truth, for the demo and the tests."""

from napari_lacpattern.synthetic.slide import DrawnSlide, draw_slide

__all__ = ["DrawnSlide", "draw_slide"]
