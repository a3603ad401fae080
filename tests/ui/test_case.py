import pypdf
import pytest
import samples
from driving import LEFT, NONE, file_named
from qtpy.QtCore import QPoint, QPointF, Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QLineEdit

from napari_lacpattern.classes import Label
from napari_lacpattern.report.case import Case
from napari_lacpattern.report.exports.text import as_findings
from napari_lacpattern.report.signing import sign, signed_reports
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace


def typing(*texts):
    def fill(dialog):
        for field, text in zip(dialog.findChildren(QLineEdit), texts, strict=True):
            field.selectAll()
            QTest.keyClicks(field, text)

    return fill


@pytest.fixture
def three(drawn, tmp_path):
    (folder := tmp_path / "S27-1").mkdir()
    crops = {"A1": (400, 600), "A2": (400, 1500), "A3": (900, 1100)}
    return [
        samples.write_slide(folder / f"{name}.svs", drawn.pixels[y : y + 800, x : x + 850])
        for name, (y, x) in crops.items()
    ]


def test_three_slides_from_opening_to_signed_pdf(window, three, quick_model, tmp_path):
    app = window(three[0], model=quick_model)
    app.settle()
    app.tab("Case")
    app.answer(file_named(three[0].parent))
    app.push("Add folder")
    # The first is so small that all of it is on screen at over 5×.
    states = ["reviewed", "analysed", "analysed"]
    app.wait(lambda: [s.state for s in app.state.report.slides] == states)
    app.settle()
    assert app.dock.case.slides.item(2).text().startswith("A3.svs\nAnalysed")

    app.key("PgDown")
    app.wait(lambda: app.review and app.review.slide.path == three[1])
    app.key("A")
    app.around((400, 400), 200)
    app.key("Shift+S")
    report = app.state.report
    assert report.slides[1].corrected_mm2 == pytest.approx(0.16, rel=0.05)
    assert report.areas_mm2[Label.SOLID] == pytest.approx(
        sum(s.areas_mm2[Label.SOLID] for s in report.slides)
    )

    app.key("R")
    app.drag((100, 100), (400, 500))
    app.push("Use as invasive size")
    app.tab("Findings")
    margins = app.dock.findings.form.fields["margins"]
    app.choose(margins.native, margins.native.itemText(1))
    assert margins.value and app.state.report.findings.margins == margins.value
    app.tab("Report")
    form = app.dock.result.percentages
    app.push("Sign")
    assert "Before signing" in app.errors.pop()
    app.choose(app.dock.result.specimen.fields["specimen"].native, "Resection")
    QTest.mouseClick(form.own, LEFT, pos=QPoint(8, form.own.height() // 2))
    app.catch_up()
    final = {Label.LEPIDIC: "45", Label.ACINAR: "45", Label.SOLID: "10", Label.PAPILLARY: "<5"}
    for label, box in form.final.items():
        app.choose(box, final.get(label, "0"))
        assert app.dock.result.sign.isEnabled() == (not form.total.isVisible())
    assert "too close" in app.state.report.needs_decision[0]
    app.push("Lepidic")
    assert (app.state.report.predominant, app.state.report.grade) == (Label.LEPIDIC, 1)

    app.push("Sign")
    assert app.message == "You have never opened A3.svs."
    app.answer(typing("Dr Example"))
    app.push("Sign anyway")
    app.wait(lambda: app.message == "Signed.")
    app.key("Ctrl+Z")  # The ruler's line.
    assert "changed since" not in app.dock.result.status.text()
    app.key("Ctrl+Z")
    assert "changed since" in app.dock.result.status.text()
    app.answer(file_named(tmp_path / "signed.pdf"))
    app.push("Export")
    app.wait((tmp_path / "signed.pdf").exists)
    pdf = pypdf.PdfReader(tmp_path / "signed.pdf")
    text = " ".join(page.extract_text() for page in pdf.pages)
    for words in ("Signed by Dr Example", "8250/3", "0.5 mm (measured)", "present, <5%", "A3.svs"):
        assert words in text
    assert sum(len(page.images) for page in pdf.pages) >= 6
    app.push("Copy text")
    assert "Lepidic: 45%" in QApplication.clipboard().text()

    app.tab("Findings")
    assert not margins.native.isEnabled()
    app.tab("Report")
    app.push("Amend")
    app.push("Sign")
    app.answer(typing("Dr Example", "undid a correction"))
    app.push("Sign anyway")
    app.wait(lambda: len(signed_reports(app.link.app.case)) == 2)
    app.settle()
    assert signed_reports(app.link.app.case)[0].areas_mm2 == report.areas_mm2


def test_a_missing_slide_shows_until_it_is_excluded(window, three):
    first = window(*three)
    first.key("D")
    first.click((400, 400))
    first.close()
    three[2].unlink()
    app = window(three[0])
    app.settle()
    app.tab("Case")
    slides = app.dock.case.slides
    assert "Missing" in slides.item(2).text()
    assert any("A3.svs" in doubt for doubt in app.state.report.needs_decision)
    box = slides.visualItemRect(slides.item(2))
    QTest.mouseClick(slides.viewport(), LEFT, pos=QPoint(box.left() + 10, box.center().y()))
    app.catch_up()
    assert slides.item(2).checkState() == Qt.CheckState.Unchecked
    assert not any("A3.svs" in doubt for doubt in app.state.report.needs_decision)


def test_what_is_done_elsewhere_shows_here(window, workspace, three, tile_model):
    Case.pooling(workspace, three).save()
    app = window(*three)
    app.settle()
    app.tab("Report")
    with Workspace() as other:
        review = Review.open(other, three[1])
        review.paint(samples.rectangle(*review.grid.box), Label.MICROPAPILLARY)
        (case,) = Case.all(other)
        case.state(specimen="resection", percent={Label.MICROPAPILLARY: 100})
        sign(case, "Dr Elsewhere")
        Review.open(other, three[0]).mapper.use(tile_model)
    app.wait(lambda: app.state.report.areas_mm2[Label.MICROPAPILLARY] >= review.totals.tissue_mm2)
    app.wait(lambda: app.review and app.review.mapper.info == tile_model.info)
    assert "Dr Elsewhere" in app.dock.result.status.text()


def test_copy_text_finishes_the_analysis_and_holds_nothing_else_meanwhile(
    window, three, quick_model
):
    app = window(three[0])
    app.look_at((-9000, -9000))
    app.map_only_the_view()
    app.use_model(quick_model.folder)
    app.settle()
    app.tab("Report")
    seen, clipboard = [], QApplication.clipboard()
    clipboard.setText("Another patient's report")
    clipboard.dataChanged.connect(note := lambda: seen.append(clipboard.text()))
    app.push("Copy text")
    app.wait(lambda: "on the clipboard" in app.message)
    clipboard.dataChanged.disconnect(note)
    assert seen == ["", as_findings(app.state.report)] and "covers 100%" in seen[1]


def test_scrolling_past_a_list_changes_nothing(app):
    app.tab("Report")
    for box in (app.dock.header.model, app.dock.result.specimen.fields["specimen"].native):
        at, down = QPointF(9, 9), QPoint(0, -120)
        flags = NONE, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase
        QApplication.sendEvent(box, QWheelEvent(at, at, QPoint(), down, *flags, False))
    app.settle()
    assert app.review.mapper.info and app.state.report.findings.specimen is None


def test_a_typed_comment_is_kept_on_going_to_another_tab(app):
    app.tab("Findings")
    field = app.dock.findings.form.fields["comment"].native
    app.dock.main_window.activateWindow()
    QTest.mouseClick(field, LEFT)
    app.wait(field.hasFocus)
    QTest.keyClicks(field, "Scar at the pleura")
    app.tab("Report")
    app.catch_up()
    assert app.state.report.findings.comment == "Scar at the pleura"
