"""Reading masks of one integer a pixel: pictures, and MATLAB files as ANORAK has them."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from napari_lacpattern.errors import UserError, one_line


def read_mask(path: Path) -> NDArray[np.uint16]:
    """Values that no class can have, such as fractions, become the largest one."""
    try:
        values = _read_matlab(path) if path.suffix.lower() == ".mat" else _read_picture(path)
    except Exception as error:  # On a damaged file these libraries raise almost anything.
        raise UserError(f"{path}: {one_line(error)}") from error
    if values.ndim == 3:  # Many editors save a grey image as RGB.
        if values.shape[2] > 2 and np.ptp(values[..., :3], axis=2).any():
            raise UserError(f"{path}: a mask holds one integer a pixel, not colours")
        values = values[..., 0]
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.uint16)
    return np.where(whole == values, whole, 2**16 - 1)


def _read_picture(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        if image.format == "JPEG":
            raise ValueError("JPEG blurs class values into other classes; save masks as PNG")
        return np.asarray(image)


def _read_matlab(path: Path) -> np.ndarray:
    from scipy.io import loadmat

    values = loadmat(path, variable_names=["mask"]).get("mask")
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf":
        raise ValueError("it has no array of numbers named 'mask'")
    return values
