"""The only place where positions in µm, as (x, y), meet napari's pixel-centred (y, x)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from napari_lacpattern.geometry import Point, Rect
from napari_lacpattern.review.drawing import UM_A_PIXEL_AT_1X

if TYPE_CHECKING:
    from napari import Viewer

_CLOSEST_UM = 700
POWERS = (2, 5, 10, 20, 40)


def placement(um: float | None) -> dict[str, Any]:
    """Layer options for pixels of this size, so that world coordinates are µm from the corner."""
    size = um or 1.0
    return {
        "scale": (size, size),
        "translate": (size / 2, size / 2),
        "units": ("um" if um else "pixel",) * 2,
    }


def to_point(position: Sequence[float]) -> Point:
    return float(position[-1]), float(position[-2])


def to_position(point: Point) -> tuple[float, float]:
    return point[1], point[0]


def um_per_screen_px(viewer: Viewer) -> float:
    return float(1 / viewer.scene.camera.zoom)


def visible_rect(viewer: Viewer) -> Rect:
    x, y = to_point(viewer.scene.camera.center)
    height, width = (side * um_per_screen_px(viewer) / 2 for side in viewer.canvas.size)
    return Rect(x - width, y - height, x + width, y + height)


def on_canvas(viewer: Viewer, point: Point) -> Point:
    """In pixels of the screen, from the canvas's corner."""
    seen, um = visible_rect(viewer), um_per_screen_px(viewer)
    return (point[0] - seen.left) / um, (point[1] - seen.top) / um


def centre_on(viewer: Viewer, point: Point) -> None:
    viewer.scene.camera.center = (0, *to_position(point))


def magnify(viewer: Viewer, power: float) -> None:
    viewer.scene.camera.zoom = power / UM_A_PIXEL_AT_1X


def pan(viewer: Viewer, right: float, down: float) -> None:
    """By these shares of the view."""
    seen = visible_rect(viewer)
    x, y = seen.centre
    centre_on(viewer, (x + right * (seen.right - seen.left), y + down * (seen.bottom - seen.top)))


def go_to(viewer: Viewer, rect: Rect, margin: float = 1.4) -> None:
    """Centre on `rect`, near enough to fill the canvas but with its surroundings in sight."""
    height, width = viewer.canvas.size
    sides = (
        max(side * margin, _CLOSEST_UM) for side in (rect.right - rect.left, rect.bottom - rect.top)
    )
    centre_on(viewer, rect.centre)
    viewer.scene.camera.zoom = min(px / um for px, um in zip((width, height), sides, strict=True))
