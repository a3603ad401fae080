import shutil

import painted
import pytest
from driving import LEFT, file_named
from qtpy.QtCore import QMimeData, QPointF, Qt, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QLineEdit

from napari_lacpattern.app.commands import cases
from napari_lacpattern.classes import PATTERNS, Label
from napari_lacpattern.models import loader
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.ui.widgets.agreement import AgreementWindow
from napari_lacpattern.ui.widgets.worklist import WorklistPage


def as_it_is(dialog):
    pass


def typing(words):
    return lambda dialog: QTest.keyClicks(dialog.findChild(QLineEdit), words)


def page_of(app):
    app.wait(lambda: app.state.shows_worklist and app.state.worklist is not None)
    return app.dock.main_window.findChild(WorklistPage)


def through(app, button, *fillers, until):
    app.answer(*fillers)
    app.push(button)
    app.wait(until)
    app.settle()


def relabel_and_sign(app, key):
    app.look_at((400, 400), 1600)
    app.click((400, 600))
    app.key(key)
    app.send(cases.state, specimen="resection", looked_for=PATTERNS)
    app.tab("Report")
    through(app, "Sign", typing("Dr"), until=lambda: app.state.signed)


def drop(page, path):
    data, how = QMimeData(), (Qt.DropAction.CopyAction,)
    data.setUrls([QUrl.fromLocalFile(str(path))])
    at, rest = QPointF(200, 200), (*how, data, LEFT, Qt.KeyboardModifier.NoModifier)
    QApplication.sendEvent(page, QDragEnterEvent(at.toPoint(), *rest))
    QApplication.sendEvent(page, QDropEvent(at, *rest))


def test_a_case_is_sent_read_blind_sent_back_and_compared(window, workspace, tmp_path, monkeypatch):
    for seed, name in enumerate(["S27-1_A1", "S27-2_A1"]):
        painted.slide(tmp_path / f"day/{name}.svs", 10, seed)
    shutil.copytree(tmp_path / "day", tmp_path / "theirs")
    out, back = tmp_path / "out.zip", tmp_path / "back.zip"
    workspace.set_setting("model", painted.model().source)
    with monkeypatch.context() as only_here:
        only_here.setattr(loader, "load_model", lambda source, **_: painted.model())
        ann = window()
        page = page_of(ann)
        added = [file_named(tmp_path / "day"), as_it_is]
        through(ann, "Add folder", *added, until=lambda: ann.state.worklist)
        ann.wait(lambda: [item.state for item in ann.state.worklist] == ["ready"] * 2)
        QTest.keyClicks(page.search, "27-1")
        ann.wait(lambda: len(ann.state.worklist) == 1)
        QTest.keyClick(page.search, Qt.Key.Key_Return)
        ann.wait(lambda: ann.review)
        assert not page.isVisible()
        ann.settle()
        relabel_and_sign(ann, "Shift+S")
        ann.push("Worklist")
        sending = [typing("Ann"), file_named(out)]
        through(ann, "Pack", *sending, until=out.exists)
        assert ann.state.signed and ann.state.worklist[0].readers == ("Ann",)

        only_here.setattr(loader, "load_model", lambda source, **_: pytest.fail(source))
        ben = window(in_workspace=Workspace(tmp_path / "bens", "Ben"))
        drop(page_of(ben), out)
        ben.wait(lambda: "not all of its slides" in ben.message)
        found = file_named(tmp_path / "theirs")
        through(ben, "Find the slides", found, until=lambda: "read by Ann" in ben.message)
        assert ben.state.worklist[0].grade is None and ann.state.report.grade == 3
        through(ben, "Read blind", as_it_is, until=lambda: ben.review)
        assert ben.review.totals.areas_mm2[Label.ACINAR] and not ben.state.edits
        assert "Blind" in ben.dock.reader.words.text()
        relabel_and_sign(ben, "Shift+P")
        assert not ben.dock.reader.isVisible()
        ben.push("Worklist")
        through(ben, "Pack", file_named(back), until=back.exists)
        ben.close()

        only_here.setattr(loader, "load_model", lambda source, **_: painted.model())
        ann.push("Back to the slide")
        ann.viewer.open(back, plugin="napari-lacpattern")
        ann.wait(lambda: "read by Ann, Ben" in ann.message)
        through(ann, "Agreement", as_it_is, until=lambda: ann.state.compared)
        shown = ann.dock.main_window.findChild(AgreementWindow)
        assert "Grade: Cohen's kappa 0.00" in shown.kappas.text() and shown.height() < 700
        shown.close()
        through(ann, "Compare", as_it_is, until=lambda: "Difference 1 of" in ann.message)
        assert "Ann: solid. Ben: papillary" in ann.message and not page.isVisible()
        through(ann, "Consensus", until=lambda: ann.state.reading.own_reader)
        ann.key("Shift+P")
        assert ann.state.report.predominant is Label.PAPILLARY
        through(ann, "Back to Ann", until=lambda: ann.state.reading.reader == "Ann")
        assert ann.state.report.predominant is Label.SOLID
