"""A laboratory's own validation: the answers of all its spot checks, for each base model."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from napari_lacpattern.classes import CLASSES, TUMOUR_CLASSES, ClassName, Label
from napari_lacpattern.report.spot_check import statistics
from napari_lacpattern.report.spot_check.record import as_share, read
from napari_lacpattern.report.spot_check.summary import Share
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.store import spot_checks

FEWEST_POINTS = 10
"""In a check with fewer, each point would stand for so much tissue as to drown the others."""
NOTHING_YET = (
    f"no spot check of {FEWEST_POINTS} or more points has been made on a slide that its model "
    "did not learn from"
)


class Validation(BaseModel, frozen=True):
    model: str
    model_hash: str
    synthetic: bool
    """The slides were drawn. They are never pooled with real ones."""
    cases: int
    points: int
    left_out: int
    """Points on slides that the model learned from, or may have."""
    accuracy: Share
    classes: tuple[ClassName, ...]
    confusion_mm2: list[list[float]]
    """Rows are the answers, and columns the model."""
    precision: dict[ClassName, Share]
    recall: dict[ClassName, Share]

    @property
    def heading(self) -> str:
        text = f"{self.model}: {self.points} points in {self.cases} case{'s' * (self.cases > 1)}"
        unfair = f"; {self.left_out} left out, on slides that it may have learned from"
        return text + ", SYNTHETIC" * self.synthetic + unfair * bool(self.left_out)

    def scores(self) -> list[list[str]]:
        return [
            ["", "Precision", "Recall"],
            *(
                [c.title, str(self.precision.get(c, "–")), str(self.recall.get(c, "–"))]
                for c in self.classes
            ),
        ]

    def confusion(self) -> list[list[str]]:
        rows = zip(self.classes, self.confusion_mm2, strict=True)
        return [
            ["", *(label.text for label in self.classes)],
            *([label.text, *(f"{mm2:.2f}" for mm2 in row)] for label, row in rows),
        ]

    def as_text(self) -> str:
        def table(rows: list[list[str]]) -> list[str]:
            return [f"{name:<24}" + "".join(f"{c:>16}" for c in cells) for name, *cells in rows]

        overall = f"Right on {self.accuracy} of the tissue. Brackets hold 95% intervals."
        title = "Confusion in mm² (rows: answers, columns: model)"
        scores, confusion = table(self.scores()), table(self.confusion())
        return "\n".join([self.heading, overall, "", *scores, "", title, *confusion])


class _Scored(NamedTuple):
    case: str
    stratum: tuple[str, Label]
    drawn: int
    """How many answers its stratum has, whether or not they score this model."""
    mm2: float
    """The tissue for which the point stands."""
    said: Label
    answer: Label


def validate(workspace: Workspace) -> list[Validation]:
    """Most points first. A model is scored on its own map, without corrections or learning."""
    every = read(workspace, spot_checks.every(workspace.database))
    records = [record for record in every if record.counts().sum() >= FEWEST_POINTS]
    repeats = Counter(record.row.slides for record in records)
    scored: dict[tuple[str, bool], list[_Scored]] = defaultdict(list)
    titles, left_out = {}, Counter[tuple[str, bool]]()
    for record in records:
        plan, case, drawn = record.plan, record.row.slides, record.counts().sum(axis=1)
        for point, answer in record.in_whole_rounds():
            slide, said = plan.slides[point.slide], point.base_said
            if not (answer and slide.base and said):
                continue
            titles[key := (slide.base.digest, slide.synthetic)] = slide.base.title
            if not slide.base.is_held_out:
                left_out[key] += 1
                continue
            if answer is Label.TUMOUR and said in TUMOUR_CLASSES:
                continue  # Nobody knows whether the model's pattern is right.
            size = int(drawn[point.mapped])
            mm2 = plan.areas_mm2[point.mapped] / size / repeats[case]
            scored[key].append(
                _Scored(case, (record.row.id, point.mapped), size, mm2, said, answer)
            )
    found = [_score(points, titles[key], *key, left_out[key]) for key, points in scored.items()]
    return sorted(found, key=lambda each: -each.points)


def _score(
    points: Sequence[_Scored], title: str, digest: str, synthetic: bool, left_out: int
) -> Validation:
    mm2, said, answers = (np.array(column) for column in [*zip(*points, strict=True)][3:])
    confusion = np.zeros((len(Label), len(Label)))
    np.add.at(confusion, (answers, said), mm2)
    classes = [label for label in CLASSES if label in said or label in answers]
    return Validation(
        model=title,
        model_hash=digest,
        synthetic=synthetic,
        cases=len({point.case for point in points}),
        points=len(points),
        left_out=left_out,
        accuracy=as_share(statistics.proportion(said == answers, mm2)),
        classes=tuple(classes),
        confusion_mm2=confusion[np.ix_(classes, classes)].round(6).tolist(),
        precision={
            label: as_share(
                statistics.proportion(answers[said == label] == label, mm2[said == label])
            )
            for label in classes
            if label in said
        },
        recall={label: _recall(points, label) for label in classes if label in answers},
    )


def _recall(points: Sequence[_Scored], label: Label) -> Share:
    """By strata, so that its interval allows for what thinly sampled classes may hide."""
    strata = {point.stratum: point for point in points}
    tallies = {stratum: [0, 0, point.drawn] for stratum, point in strata.items()}
    for point in points:
        if point.answer == label:
            tallies[point.stratum][point.said != label] += 1
            tallies[point.stratum][2] -= 1
    areas = np.array([point.mm2 * point.drawn for point in strata.values()])
    return as_share(statistics.ratio(np.array([*tallies.values()], float), areas, np.eye(3)[2]))
