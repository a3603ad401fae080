"""What the pathologist has to decide, each with the ways to settle it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from napari_lacpattern.app.commands import cases, evidence, models, spot_check
from napari_lacpattern.report import rules
from napari_lacpattern.report.decisions import Doubt
from napari_lacpattern.report.report import Report
from napari_lacpattern.ui.widgets.parts import Panel, clear, column, row, stretchy, text
from napari_lacpattern.ui.workbench import Workbench


class DoubtList(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self._rows = column()
        self._shown: list[list[str]] = []
        self._texts: list[Any] = []
        self.setLayout(self._rows)

    def show_report(self, report: Report) -> None:
        """Buttons are rebuilt only when they change, so none vanishes under a click."""
        self._actions = [
            *(self._answers(d, report) for d in report.doubts),
            self._decisions(report),
        ]
        if (titles := [list(each) for each in self._actions]) != self._shown:
            self._shown, self._texts = titles, []
            clear(self._rows)
            for index in range(len(titles)):
                if index < len(report.doubts):
                    self._texts.append(words := text())
                    words.setStyleSheet("border-left: 3px solid #e0a020; padding-left: 4px")
                    self._rows.addWidget(words)
                self._add_buttons(index)
        for words, doubt in zip(self._texts, report.doubts, strict=True):
            words.setText(doubt.text)

    def _add_buttons(self, index: int) -> None:
        def press(title: str) -> None:
            self._actions[index][title]()

        buttons = [stretchy(self.button(t, partial(press, t))) for t in self._actions[index]]
        for start in range(0, len(buttons), 3):
            self._rows.addLayout(row(*buttons[start : start + 3]))

    def _stating(self, **findings: Any) -> Callable[[], None]:
        return partial(self.send, cases.state, **findings)

    def _decisions(self, report: Report) -> dict[str, Callable[[], Any]]:
        blank: dict[str, Any] = {"looked_for": ()}
        blank |= dict.fromkeys(["predominant", "kept_rounded", "kept_sizes", "grade_pure_lepidic"])
        if report.findings.mucinous is False:
            blank["mucinous"] = None
        if report.signature or report.findings.updated(**blank) == report.findings:
            return {}
        return {"Take back my decisions": self._stating(**blank)}

    def _answers(self, doubt: Doubt, report: Report) -> dict[str, Callable[[], Any]]:
        """What a button states is what is on show when it is pressed."""
        answers: dict[str, Callable[[], Any]] = {}
        state = self._stating
        if doubt.classes and doubt.topic != "lacking":
            answers["Show me"] = partial(self.send, evidence.show_deciding, doubt.classes)
        match doubt.topic:
            case "coverage":
                answers["Analyse the rest"] = partial(self.send, models.analyse_all)
            case "lacking":
                searched = sorted({*doubt.classes, *report.findings.looked_for})
                answers["I have looked"] = state(looked_for=searched)
            case "tie" if report.percent:
                for label in sorted(rules.leaders(report.percent)):
                    answers[label.title] = state(predominant=label)
            case "rounding":
                answers["Keep the rounded"] = state(kept_rounded=report.percent)
            case "spot check":
                answers["Adopt estimates"] = partial(self.send, spot_check.adopt)
                answers["Keep the map's"] = state(
                    percent=report.percent, present_below_5=report.present_below_5
                )
            case "sizes":
                answers["The sizes are right"] = state(kept_sizes=report.sizes)
            case "mucinous":
                answers["Mucinous"] = state(mucinous=True)
                answers["Not mucinous"] = state(mucinous=False)
            case "lepidic":
                answers["Invasive: grade 1"] = state(grade_pure_lepidic=True)
                answers["Do not grade"] = state(grade_pure_lepidic=False)
            case "damaged":
                answers["Give it up"] = partial(self.send, cases.repair)
        return answers
