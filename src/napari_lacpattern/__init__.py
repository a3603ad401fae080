"""Review growth patterns in lung adenocarcinoma on whole-slide images.

Each name here is imported when it is first used, so importing the package costs nothing.
"""

import os
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

# Libraries read these once, as they are imported. Child processes inherit them, and a cluster's
# worker comes through here when it unpickles a job.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

if TYPE_CHECKING:
    from napari_lacpattern.app.api import learn as learn
    from napari_lacpattern.app.api import predict as predict
    from napari_lacpattern.app.api import train as train
    from napari_lacpattern.classes import Label as Label
    from napari_lacpattern.errors import UserError as UserError
    from napari_lacpattern.models.model import load_model as load_model
    from napari_lacpattern.report.case import Case as Case
    from napari_lacpattern.report.spot_check.check import SpotCheck as SpotCheck
    from napari_lacpattern.review.review import Review as Review
    from napari_lacpattern.review.workspace import Workspace as Workspace
    from napari_lacpattern.ui.window import view as view

_HOMES = {
    "Case": "report.case",
    "Label": "classes",
    "Review": "review.review",
    "SpotCheck": "report.spot_check.check",
    "UserError": "errors",
    "Workspace": "review.workspace",
    "learn": "app.api",
    "load_model": "models.model",
    "predict": "app.api",
    "train": "app.api",
    "view": "ui.window",
}
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{__name__}.{_HOMES[name]}:{name}")


def __dir__() -> list[str]:
    return __all__
