"""The cheap half of a dense network: a linear classifier on cell features, and how to fit it."""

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
from napari_lacpattern.models.network import softmax


@dataclass(frozen=True, eq=False)
class Head:
    classes: tuple[Label, ...]
    weight: Floats
    """(own or context, features, classes)."""
    bias: Floats

    def logits(self, features: Features) -> Floats:
        """(rows, columns, classes) for a block. Being linear, the head can pool its few outputs
        in place of the many features."""
        values, scale = unpack(features)
        side, count = len(values), len(self.classes)
        weight = np.hstack(list(self.weight)) * scale[:, None]
        both = (values.reshape(side * side, -1).astype(np.float32) @ weight).reshape(side, side, -1)
        context = cv2.blur(both[..., count:], (2 * CONTEXT + 1,) * 2).reshape(side, side, count)
        inner = slice(CONTEXT, -CONTEXT)
        return np.asarray((both[..., :count] + context)[inner, inner] + self.bias)

    def logits_of(self, seen: Floats) -> Floats:
        """(cells, classes) for cells as `encoder.describe` gives them."""
        return np.asarray(np.tensordot(seen, self.weight, axes=2) + self.bias)

    def for_classes(self, classes: tuple[Label, ...]) -> Head:
        """A new class starts as the mean of the others, which never wins."""
        known = np.equal.outer(self.classes, classes).astype(np.float32)
        known[:, ~known.any(axis=0)] = 1 / len(self.classes)
        return Head(classes, self.weight @ known, self.bias @ known)

    def to_bytes(self) -> bytes:
        arrays = {
            "classes": np.array(self.classes, np.uint8),
            "weight": self.weight,
            "bias": self.bias,
        }
        return safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in arrays.items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        arrays = safetensors.numpy.load(data)
        return cls(tuple(map(Label, arrays["classes"])), arrays["weight"], arrays["bias"])


def fit_head(
    classes: tuple[Label, ...],
    seen: Floats,
    targets: NDArray[np.floating],
    *,
    penalty: float,
    log_prior: Floats | None = None,
    iterations: int = 30,
) -> Head:
    """Logistic regression, with `logits = log_prior + head(seen)`; scikit-learn has no prior.

    `seen` is as `encoder.describe` gives it. A row of `targets` (cells, classes) holds the
    cell's share of each class, times the cell's weight in the loss.
    """
    from scipy.optimize import minimize

    count = len(classes)
    flat = seen.reshape(len(seen), -1)
    mean, spread = flat.mean(axis=0), flat.std(axis=0)
    spread += 0.05 * spread.mean() + 1e-6  # A feature that barely varies here is not blown up.
    standard = (flat - mean) / spread
    wanted = (targets / targets.sum()).astype(np.float32)
    weights = wanted.sum(axis=1, keepdims=True)

    def loss(parameters: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        table = parameters.reshape(-1, count).astype(np.float32)
        logits = standard @ table[:-1] + table[-1]
        probabilities = softmax(logits if log_prior is None else logits + log_prior)
        error = probabilities * weights - wanted
        gradient = np.vstack([(error.T @ standard).T + 2 * penalty * table[:-1], error.sum(axis=0)])
        misfit = -(wanted * np.log(probabilities + 1e-20)).sum()
        return float(misfit + penalty * (table[:-1] ** 2).sum()), gradient.ravel().astype(float)

    start = np.zeros((flat.shape[1] + 1) * count)
    best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": iterations})
    table = best.x.reshape(-1, count).astype(np.float32)
    weight = table[:-1] / spread[:, None]
    return Head(classes, weight.reshape(*seen.shape[1:], count), table[-1] - mean @ weight)
