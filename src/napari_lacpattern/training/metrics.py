"""The scores of both papers, from areas. A score that is not defined is None or left out."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from napari_lacpattern.classes import PATTERNS, TUMOUR_CLASSES, Label
from napari_lacpattern.training.agreement import Areas

NAMED_TUMOUR = [label for label in TUMOUR_CLASSES if label != Label.TUMOUR]


class Confusion(NamedTuple):
    areas: Areas
    """mm² by class id: rows are the labels and columns the map."""

    @property
    def classes(self) -> list[Label]:
        return [label for label in Label if self.areas[label].any() or self.areas[:, label].any()]

    @property
    def matrix(self) -> Areas:
        """The rows and columns of `classes`."""
        return self.areas[np.ix_(self.classes, self.classes)]

    @property
    def accuracy(self) -> float:
        return float(self.areas.trace() / self.areas.sum())

    @property
    def f1(self) -> dict[Label, float]:
        from sklearn.metrics import f1_score

        truth, mapped = np.nonzero(self.areas)
        weights = self.areas[truth, mapped]
        scores = f1_score(truth, mapped, labels=self.classes, average=None, sample_weight=weights)
        return dict(zip(self.classes, scores.tolist(), strict=True))

    def tumour_as_one(self) -> Confusion:
        """Tumour against the rest, whatever its pattern."""
        merge = np.eye(len(self.areas))
        merge[NAMED_TUMOUR] = merge[Label.TUMOUR]
        return Confusion(merge.T @ self.areas @ merge)

    def unclear_forgiven(self) -> Confusion:
        """Where the label is just `tumour`, every pattern is right."""
        areas = self.areas.copy()
        areas[Label.TUMOUR, Label.TUMOUR] += areas[Label.TUMOUR, NAMED_TUMOUR].sum()
        areas[Label.TUMOUR, NAMED_TUMOUR] = 0
        return Confusion(areas)

    def as_json(self) -> dict[str, Any]:
        return {
            "accuracy": self.accuracy,
            "f1": by_name(self.f1),
            "classes": [label.text for label in self.classes],
            "confusion_mm2": self.matrix.round(9).tolist(),
        }


class Curve(NamedTuple):
    false_positive_rate: Areas
    true_positive_rate: Areas
    auc: float


def by_name(scores: dict[Label, float]) -> dict[str, float]:
    return {label.text: score for label, score in scores.items()}


def pixel_curves(histogram: Areas, classes: Collection[Label]) -> dict[Label, Curve]:
    """Each class against the rest. `tumour` stands for all tumour classes together."""
    curves = {}
    for label in classes:
        positive = np.isin(list(Label), TUMOUR_CLASSES if label == Label.TUMOUR else label)
        negative = ~positive
        if label in NAMED_TUMOUR:
            negative[Label.TUMOUR] = False  # It may well be this pattern.
        areas = np.stack([histogram[rows, label].sum(axis=0) for rows in (negative, positive)])
        truth, levels = np.nonzero(areas)
        if curve := _curve(truth, levels, areas[truth, levels]):
            curves[label] = curve
    return curves


class PatternLists(NamedTuple):
    """Each slide's share of each pattern, as (slides, patterns): Zhao's ranked lists."""

    labelled: Areas
    mapped: Areas

    @classmethod
    def of(cls, slides: Sequence[Confusion]) -> PatternLists | None:
        """Of the slides that have a labelled pattern, if there are any."""
        areas = np.array([(s.areas.sum(1), s.areas.sum(0)) for s in slides])[..., PATTERNS]
        areas = areas[areas[:, 0].any(axis=1)]
        shares = areas / np.maximum(areas.sum(axis=2, keepdims=True), 1e-30)
        return cls(shares[:, 0], shares[:, 1]) if len(shares) else None

    def top(self, extra: int) -> dict[str, float | None]:
        """Scores of the first k + `extra` mapped patterns, where a slide has k labelled ones."""
        from sklearn.metrics import dcg_score, multilabel_confusion_matrix

        present = self.labelled > 0
        lengths = present.sum(axis=1) + extra
        ranks = np.argsort(np.argsort(-self.mapped, axis=1, kind="stable"), axis=1)
        listed = (ranks < lengths[:, None]) & (self.mapped > 0)
        tn, fp, fn, tp = multilabel_confusion_matrix(present, listed).reshape(-1, 4).T
        # ndcg_score would credit a pattern that the map lacks, as tied for the last place.
        ndcg = [
            dcg_score([gain * found], [-rank]) / dcg_score([gain], [gain])
            for gain, found, rank in zip(2**self.labelled - 1, listed, ranks, strict=True)
        ]
        return {
            "sensitivity": _macro(tp, fn),
            "specificity": _macro(tn, fp),
            "precision": _macro(tp, fp),
            "ndcg": float(np.mean(ndcg)),
        }

    @property
    def curves(self) -> dict[Label, Curve]:
        """How well a pattern's mapped share tells the slides that have it from those without."""
        columns = zip(PATTERNS, self.labelled.T, self.mapped.T, strict=True)
        return {label: c for label, truth, score in columns if (c := _curve(truth > 0, score))}

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa on the predominant pattern."""
        from sklearn.metrics import cohen_kappa_score

        labelled, mapped = (np.where(x.any(axis=1), x.argmax(axis=1), -1) for x in self)
        if len(labelled) < 2 or len({*labelled, *mapped}) < 2:
            return None
        return float(cohen_kappa_score(labelled, mapped))

    def as_json(self) -> dict[str, Any]:
        return {
            "slides": len(self.labelled),
            "top": {name: self.top(extra) for extra, name in enumerate(["k", "k+1", "k+2"])},
            "auc": by_name({label: curve.auc for label, curve in self.curves.items()}),
            "kappa_predominant": self.kappa,
        }


def _macro(right: np.ndarray, wrong: np.ndarray) -> float | None:
    """The mean over the patterns for which the rate is defined."""
    defined = right + wrong > 0
    return float((right[defined] / (right + wrong)[defined]).mean()) if defined.any() else None


def _curve(truth: np.ndarray, score: np.ndarray, weights: Areas | None = None) -> Curve | None:
    from sklearn.metrics import auc, roc_curve

    if truth.all() or not truth.any():
        return None
    false_rate, true_rate, _ = roc_curve(truth, score, sample_weight=weights)
    return Curve(false_rate, true_rate, float(auc(false_rate, true_rate)))
