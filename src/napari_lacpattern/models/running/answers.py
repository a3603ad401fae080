"""Judging what a module answered on a GPU: floats, or features packed as in `encoder.Features`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

NOT_A_NUMBER = -128
"""The exponent of a packed feature that was not finite."""

_TOLERANCE = 0.02  # Of the largest value. Packing alone can move a feature by 0.01.
_MOST_OUTLIERS = 0.001  # At a sharp border in a map, rounding moves a few values further.


def not_numbers(answer: Any) -> list[int]:
    """The items of a batch whose answer, a torch tensor, is not finite."""
    bad = ~answer.isfinite() if answer.is_floating_point() else answer[:, 0] == NOT_A_NUMBER
    return np.flatnonzero(bad.reshape(len(answer), -1).any(dim=1).cpu().numpy()).tolist()


def agree(actual: NDArray[Any], expected: NDArray[Any]) -> bool:
    """Whether they differ by no more than half precision explains."""
    if actual.shape != expected.shape:
        return False
    is_packed = expected.dtype == np.int8
    if is_packed:
        actual, expected = _unpacked(actual), _unpacked(expected)
    finite = np.isfinite(expected)
    if not np.array_equal(np.isfinite(actual), finite):
        return False
    actual, expected = np.where(finite, actual, 0), np.where(finite, expected, 0)
    scale = np.abs(expected).max()
    if is_packed:  # A head standardises features, so a faint one counts as much as a strong one.
        peaks = np.abs(expected).max(axis=1, keepdims=True)
        scale = np.maximum(peaks, peaks.mean() / 4)
    return bool(np.mean(np.abs(actual - expected) > _TOLERANCE * scale) <= _MOST_OUTLIERS)


def _unpacked(features: NDArray[np.int8]) -> NDArray[Any]:
    exponents = np.where(features[:, :1] == NOT_A_NUMBER, np.nan, features[:, :1])
    return np.asarray(features[:, 1:] * np.exp2(exponents / 4))
