"""Reinhard's colour transfer, in torch so that it travels inside an exported network."""

from __future__ import annotations

import torch
from torch import Tensor, nn

_XYZ_FROM_RGB = ((0.4124, 0.3576, 0.1805), (0.2126, 0.7152, 0.0722), (0.0193, 0.1192, 0.9505))
_LAB_FROM_ROOTS = ((0.0, 116.0, 0.0), (500.0, -500.0, 0.0), (0.0, 200.0, -200.0))
_KNEE = 6 / 29
_GLASS_L = 91  # The grey level of 230 that Gertych takes for glass.
_FADE_L = 6


class Reinhard(nn.Module):
    """Pixels are (batch, height, width, RGB) from 0 to 255; statistics (batch, mean or sd, Lab).

    Glass is neither measured nor changed, or a tile of mostly air would turn pink.
    """

    xyz_from_rgb: Tensor
    rgb_from_xyz: Tensor
    lab_from_roots: Tensor
    roots_from_lab: Tensor

    def __init__(self) -> None:
        super().__init__()
        xyz, lab = torch.tensor(_XYZ_FROM_RGB).T, torch.tensor(_LAB_FROM_ROOTS).T
        xyz = xyz / xyz.sum(dim=0)  # Relative to white.
        self.register_buffer("xyz_from_rgb", xyz, persistent=False)
        self.register_buffer("rgb_from_xyz", xyz.inverse(), persistent=False)
        self.register_buffer("lab_from_roots", lab, persistent=False)
        self.register_buffer("roots_from_lab", lab.inverse(), persistent=False)

    def forward(self, pixels: Tensor, target: Tensor) -> Tensor:
        lab = self._lab(pixels)
        stained = _stained(lab)
        own, target = _statistics(lab, stained)[:, :, None, None], target[:, :, None, None]
        moved = (lab - own[:, 0]) * (target[:, 1] / own[:, 1]) + target[:, 0]
        return self._rgb(lab + stained * (moved - lab))

    def statistics(self, pixels: Tensor) -> Tensor:
        lab = self._lab(pixels)
        return _statistics(lab, _stained(lab))

    def _lab(self, pixels: Tensor) -> Tensor:
        rgb = pixels.float() / 255
        linear = torch.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
        xyz = linear @ self.xyz_from_rgb.float()
        roots = torch.where(xyz > _KNEE**3, xyz ** (1 / 3), xyz / (3 * _KNEE**2) + 4 / 29)
        return (roots - 4 / 29) @ self.lab_from_roots.float()

    def _rgb(self, lab: Tensor) -> Tensor:
        roots = lab @ self.roots_from_lab.float() + 4 / 29
        xyz = torch.where(roots > _KNEE, roots**3, 3 * _KNEE**2 * (roots - 4 / 29))
        linear = (xyz @ self.rgb_from_xyz.float()).clamp(0, 1)
        curved = 1.055 * linear ** (1 / 2.4) - 0.055
        return 255 * torch.where(linear > 0.0031308, curved, 12.92 * linear)


def _stained(lab: Tensor) -> Tensor:
    return ((_GLASS_L - lab[..., :1]) / _FADE_L).clamp(0, 1)


def _statistics(lab: Tensor, stained: Tensor) -> Tensor:
    share = stained / (stained.sum(dim=(1, 2), keepdim=True) + 1e-6)
    mean = (share * lab).sum(dim=(1, 2))
    variance = (share * (lab - mean[:, None, None]) ** 2).sum(dim=(1, 2))
    return torch.stack([mean, (variance + 0.25).sqrt()], dim=1)  # Flat colour is not blown up.
