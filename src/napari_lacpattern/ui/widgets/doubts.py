"""What the pathologist has to decide, each with the ways to settle it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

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
        answers = [self._answers(doubt, report) for doubt in report.doubts]
        decided = self._decisions(report)
        if (titles := [list(each) for each in (*answers, decided)]) != self._shown:
            self._shown, self._texts = titles, []
            clear(self._rows)
            for each in answers:
                self._texts.append(words := text())
                words.setStyleSheet("border-left: 3px solid #e0a020; padding-left: 4px")
                self._rows.addWidget(words)
                self._add_buttons(each)
            self._add_buttons(decided)
        for words, doubt in zip(self._texts, report.doubts, strict=True):
            words.setText(doubt.text)

    def _add_buttons(self, answers: dict[str, Callable[[], Any]]) -> None:
        buttons = [stretchy(self.button(title, action)) for title, action in answers.items()]
        for start in range(0, len(buttons), 3):
            self._rows.addLayout(row(*buttons[start : start + 3]))

    def _confirm_search(self) -> None:
        report = self.session.report
        lacking = {label for slide in report.slides for label in slide.model_lacks}
        self.session.state(looked_for=sorted(lacking | set(report.findings.looked_for)))

    def _decisions(self, report: Report) -> dict[str, Callable[[], Any]]:
        blank: dict[str, Any] = {"looked_for": ()}
        blank |= dict.fromkeys(["predominant", "kept_rounded", "grade_pure_lepidic"])
        if report.findings.mucinous is False:
            blank["mucinous"] = None
        if report.signature or report.findings.updated(**blank) == report.findings:
            return {}
        return {"Take back my decisions": partial(self.session.state, **blank)}

    def _answers(self, doubt: Doubt, report: Report) -> dict[str, Callable[[], Any]]:
        state, session = self.session.state, self.session
        answers: dict[str, Callable[[], Any]] = {}
        if doubt.classes and doubt.topic != "lacking":
            answers["Show me"] = partial(self.bench.evidence.show_deciding, doubt.classes)
        match doubt.topic:
            case "coverage" if self.bench.mapping.analysis:
                answers["Analyse the rest"] = self.bench.mapping.analyse_all
            case "lacking":
                answers["I have looked"] = self._confirm_search
            case "tie" if report.percent:
                for label in sorted(rules.leaders(report.percent)):
                    answers[label.title] = partial(state, predominant=label)
            case "rounding":
                answers["Keep the rounded"] = lambda: state(kept_rounded=session.report.percent)
            case "mucinous":
                answers["Mucinous"] = partial(state, mucinous=True)
                answers["Not mucinous"] = partial(state, mucinous=False)
            case "lepidic":
                answers["Invasive: grade 1"] = partial(state, grade_pure_lepidic=True)
                answers["Do not grade"] = partial(state, grade_pure_lepidic=False)
        return answers
