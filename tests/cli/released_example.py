"""The example in the manual of version 0.1, which programs may have followed."""

from pathlib import Path

from napari_lacpattern.classes import Label
from napari_lacpattern.models.model import load_model
from napari_lacpattern.report.case import Case
from napari_lacpattern.report.document import compile_document
from napari_lacpattern.report.exports import write_report
from napari_lacpattern.review.learning import learn
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace

slide = Path("slides/A2.svs")
with Workspace() as workspace:
    with Review.open(workspace, slide) as review:
        review.mapper.use(load_model("my-model"))
        problems = review.mapper.finish()
        review.paint(review.grid.polygon([(100, 100), (400, 100), (250, 400)]), Label.SOLID)
        learn(review)
        print(review.totals.areas_mm2[Label.SOLID], problems)

    document = compile_document(Case.pooling(workspace, [slide]))
    print(document.report.percent, document.report.needs_decision)
    write_report(document, Path("A2.csv"))
