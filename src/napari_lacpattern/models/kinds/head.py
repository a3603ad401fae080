"""The cheap half of a dense network: a classifier on cell features, and how to fit it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from napari_lacpattern.classes import Label
from napari_lacpattern.geometry import Floats
from napari_lacpattern.models.kinds.encoder import CONTEXT, Features, unpack
from napari_lacpattern.models.kinds.likeness import Likeness, Place
from napari_lacpattern.models.network import softmax


@dataclass(frozen=True, eq=False)
class Head:
    classes: tuple[Label, ...]
    weight: Floats
    """(own or context, features, classes)."""
    bias: Floats
    likeness: Likeness | None = None
    """Only a head that was learned from corrections has this."""

    def logits(self, features: Features, place: Place | None = None) -> Floats:
        """(rows, columns, classes) for a block. `place` is that of its cells, in reading order."""
        values, scale = unpack(features)
        side, count, likeness = len(values), len(self.classes), self.likeness
        if likeness and not (likeness.anywhere or likeness.around(place)):
            likeness = None
        weight = np.hstack([*self.weight, *([likeness.looks.projection] if likeness else [])])
        flat = values.reshape(side * side, -1).astype(np.float32)
        # These are linear, so their few outputs are pooled in place of the many features.
        outputs = (flat @ (weight * scale[:, None])).reshape(side, side, -1)
        inner = slice(CONTEXT, -CONTEXT)
        own = outputs[inner, inner]
        context = cv2.blur(outputs[..., count:], (2 * CONTEXT + 1,) * 2)
        context = context.reshape(side, side, -1)[inner, inner]
        logits = own[..., :count] + context[..., :count] + self.bias
        if likeness:
            _, shares, offset = likeness.looks
            looks = shares[0] * own[..., 2 * count :] + shares[1] * context[..., count:] + offset
            added = likeness.logits(looks.reshape(-1, len(offset)), place)
            logits += np.reshape(added, logits.shape)
        return np.asarray(logits)

    def logits_of(self, seen: Floats) -> Floats:
        """(cells, classes) for cells as `encoder.describe` gives them, wherever they lie."""
        logits = np.tensordot(seen, self.weight, axes=2) + self.bias
        if self.likeness:
            logits += self.likeness.logits(self.likeness.looks.of(seen))
        return np.asarray(logits)

    def for_classes(self, classes: tuple[Label, ...]) -> Head:
        """A start for further training. A new class is the mean of the others, which never wins."""
        known = np.equal.outer(self.classes, classes).astype(np.float32)
        known[:, ~known.any(axis=0)] = 1 / len(self.classes)
        likeness = self.likeness and self.likeness.portable(known)
        return Head(classes, self.weight @ known, self.bias @ known, likeness)

    def to_bytes(self) -> bytes:
        arrays = {
            "classes": np.array(self.classes, np.uint8),
            "weight": self.weight,
            "bias": self.bias,
            **(self.likeness.arrays() if self.likeness else {}),
        }
        return safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in arrays.items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        arrays = safetensors.numpy.load(data)
        classes = tuple(map(Label, arrays["classes"]))
        return cls(classes, arrays["weight"], arrays["bias"], Likeness.from_arrays(arrays))


def fit_head(
    classes: tuple[Label, ...],
    seen: Floats,
    targets: NDArray[np.floating],
    *,
    penalty: float,
    log_prior: Floats | None = None,
    iterations: int = 30,
) -> Head:
    """A linear head. `seen` is as `encoder.describe` gives it; see `fit_logistic` for the rest."""
    flat = seen.reshape(len(seen), -1)
    mean, spread = flat.mean(axis=0), spread_of(flat)
    design = np.ones((len(flat), len(mean) + 1), np.float32)
    np.divide(flat - mean, spread, out=design[:, :-1])
    penalties = np.append(np.full(len(mean), penalty), 0)[:, None]
    table = fit_logistic(design, targets, penalties, log_prior, iterations)
    weight = table[:-1] / spread[:, None]
    return Head(classes, weight.reshape(*seen.shape[1:], -1), table[-1] - mean @ weight)


def spread_of(features: Floats) -> Floats:
    """What to divide each by. One that barely varies here is not blown up."""
    spread = features.std(axis=0)
    return np.asarray(spread + 0.05 * spread.mean() + 1e-6)


def fit_logistic(
    design: Floats,
    targets: NDArray[np.floating],
    penalty: float | NDArray[np.float64],
    log_prior: Floats | None = None,
    iterations: int = 30,
) -> Floats:
    """The table for `logits = log_prior + design @ table`; scikit-learn has no prior.

    A row of `targets` (cells, classes) holds the cell's share of each class, times the cell's
    weight in the mean loss. `penalty` weighs the squares of the table, or those of each row.
    """
    from scipy.optimize import minimize

    count = targets.shape[1]
    wanted = (targets / targets.sum()).astype(np.float32)
    weights = wanted.sum(axis=1, keepdims=True)

    def loss(parameters: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        table = parameters.reshape(-1, count)
        logits = design @ table.astype(np.float32)
        probabilities = softmax(logits if log_prior is None else logits + log_prior)
        error = probabilities * weights - wanted
        gradient = (error.T @ design).T + 2 * penalty * table
        misfit = -(wanted * np.log(probabilities + 1e-20)).sum()
        return float(misfit + (penalty * table**2).sum()), gradient.ravel()

    start = np.zeros(design.shape[1] * count)
    best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": iterations})
    return np.asarray(best.x.reshape(-1, count), np.float32)
