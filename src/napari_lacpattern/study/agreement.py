"""How well two readers, or a reader and the model, agree over the cases that both have read."""

from __future__ import annotations

import io
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from napari_lacpattern.classes import HIGH_GRADE, PATTERNS
from napari_lacpattern.errors import UserError
from napari_lacpattern.progress import Progress, silent, tracked
from napari_lacpattern.report import rules, signing
from napari_lacpattern.report.case import Case
from napari_lacpattern.review.workspace import MODEL, UNNAMED, Workspace
from napari_lacpattern.store import cases
from napari_lacpattern.study.readers import blindness, known_reader, readers_of
from napari_lacpattern.study.table import Result, of_the_model

_GROUPS = {label.text: (label,) for label in PATTERNS} | {"high_grade": HIGH_GRADE}
_DRAWS = 4000

log = logging.getLogger(__name__)


class Kappa(NamedTuple):
    """Cohen's, unweighted, and its 95% interval. None if only one value was ever given."""

    cases: int
    value: float | None = None
    interval: tuple[float, float] | None = None


def kappa(pairs: Sequence[tuple[int | None, int | None]], categories: Sequence[int]) -> Kappa:
    """The interval is a Bayesian bootstrap's, which a few cases that all agree do not close."""
    index = [tuple(map(categories.index, (a, b))) for a, b in pairs if a and b]
    counts = np.zeros((len(categories),) * 2)
    for cell in index:
        counts[cell] += 1
    if counts.diagonal().max() == len(index):
        return Kappa(len(index))

    def of(tables: Any) -> Any:
        chance = (tables.sum(-1) * tables.sum(-2)).sum(-1)
        return (np.trace(tables, axis1=-2, axis2=-1) - chance) / (1 - chance)

    draws = np.random.default_rng(0).dirichlet(counts.ravel() + 1 / counts.size, _DRAWS)
    low, high = np.percentile(of(draws.reshape(-1, *counts.shape)), [2.5, 97.5]).tolist()
    value = float(of(counts / len(index)))
    return Kappa(len(index), value, (min(low, value), max(high, value)))


@dataclass(frozen=True)
class Agreement:
    readers: tuple[str, str]
    results: list[tuple[str, Result, Result]]
    """Each case's name, and what the two made of it."""

    @property
    def grade(self) -> Kappa:
        return kappa([(a.grade, b.grade) for _, a, b in self.results], (1, 2, 3))

    @property
    def predominant(self) -> Kappa:
        return kappa([(a.predominant, b.predominant) for _, a, b in self.results], [*rules.ICD_O])

    def shares(self, name: str) -> Any:
        """(cases, 2): the two percentages of a pattern, or of `high_grade`."""
        both = [(a.percent, b.percent) for _, a, b in self.results if a.percent and b.percent]
        sums = [[sum(each[label] for label in _GROUPS[name]) for each in pair] for pair in both]
        return np.array(sums, float).reshape(-1, 2)

    def difference(self, name: str) -> dict[str, Any]:
        """The second reader's percentage less the first's, with 95% limits of agreement."""
        gaps = np.diff(self.shares(name)).ravel()
        if not len(gaps):
            return {"mean": None, "mean_absolute": None, "limits": None}
        mean, reach = float(gaps.mean()), 1.96 * float(gaps.std(ddof=1)) if len(gaps) > 1 else None
        limits = None if reach is None else (mean - reach, mean + reach)
        return {"mean": mean, "mean_absolute": float(abs(gaps).mean()), "limits": limits}

    def as_json(self) -> dict[str, Any]:
        found: dict[str, Any] = {"readers": self.readers, "cases": len(self.results)}
        for name, each in {"grade": self.grade, "predominant": self.predominant}.items():
            keys = (f"{name}_cases", f"{name}_kappa", f"{name}_kappa_interval")
            found |= dict(zip(keys, each, strict=True))
        found["differences"] = {name: self.difference(name) for name in _GROUPS}
        found["by_case"] = [
            {
                "case": name,
                "grade": [a.grade, b.grade],
                "predominant": [each.predominant and each.predominant.text for each in (a, b)],
            }
            for name, a, b in self.results
        ]
        return found

    def plot(self, format: str = "png") -> bytes:
        """The grades against each other, and a Bland–Altman plot of each share."""
        from matplotlib.figure import Figure

        first, second = (name.replace("$", r"\$") for name in self.readers)
        figure = Figure((13, 6.5), layout="constrained")
        table, *others = figure.subplots(2, 4).flat
        grades = [(a.grade, b.grade) for _, a, b in self.results]
        counts = np.array([[grades.count((a, b)) for b in (1, 2, 3)] for a in (1, 2, 3)])
        table.imshow(
            counts, "Blues", vmin=0, vmax=2 * counts.max() + 1, extent=(0.5, 3.5, 3.5, 0.5)
        )
        for (row, column), count in np.ndenumerate(counts):
            table.text(column + 1, row + 1, count, ha="center", va="center")
        table.set(title="Grade", ylabel=first, xlabel=second, xticks=(1, 2, 3), yticks=(1, 2, 3))
        for axes, name in zip(others, _GROUPS, strict=True):
            shares, gap = self.shares(name), self.difference(name)
            axes.scatter(shares.mean(axis=1), np.diff(shares), alpha=0.5)
            for level, style in zip(
                [gap["mean"] or 0, *(gap["limits"] or ())], "-::", strict=False
            ):
                axes.axhline(level, color="0.4", linestyle=style)
            axes.set(title=name.replace("_", " ").capitalize(), xlim=(-3, 103), xlabel="Mean, %")
            axes.set_ylabel(f"{second} less {first}, points")
        figure.savefig(picture := io.BytesIO(), format=format, dpi=110)
        return picture.getvalue()


def compare(
    workspace: Workspace, first: str, second: str, progress: Progress = silent
) -> Agreement:
    """A reader counts by their last signed version or, with none, their draft.

    `model` is the base model of the other's read. Archived cases count too.
    """
    people = [name for name in (first, second) if name.casefold() != MODEL]
    if not people:
        raise UserError("name a reader to compare the model with")
    results = []
    with known_reader(workspace, people[0]) as one, known_reader(workspace, people[-1]) as other:
        if len(people) == 2 and one.reader == other.reader:
            raise UserError(f"{first!r} and {second!r} are one reader")
        sides = [(x, name.casefold() == MODEL) for x, name in ((one, first), (other, second))]
        for case_id in tracked(cases.ids(workspace.database), "Comparing", progress):
            own = Case(workspace, case_id=case_id)
            if not {one.reader or UNNAMED, other.reader or UNNAMED} <= set(readers_of(own)):
                continue
            both = [(Case(each, case_id=case_id), is_model) for each, is_model in sides]
            if any(blindness(case) for case in (own, both[0][0], both[1][0])):
                log.warning("%s: left out until its blind read is signed", own.name)
            else:
                results.append((own.name, _result(*both[0]), _result(*both[1])))
    one_name, other_name = (MODEL if is_model else x.reader or UNNAMED for x, is_model in sides)
    if not results:
        raise UserError(f"no case has been read by both {one_name} and {other_name}")
    return Agreement((one_name, other_name), sorted(results, key=lambda each: each[0]))


def _result(case: Case, is_model: bool) -> Result:
    if not is_model:
        report = (signing.signed_reports(case) or [case.report()])[-1]
        return Result(report.percent, report.predominant, report.grade)
    if any(map(case.workspace.model_of, case.keys)):
        return of_the_model(case.report())
    with case.workspace.as_reader("") as shared:  # The read was made without the model.
        return of_the_model(Case(shared, case_id=case.id).report())
