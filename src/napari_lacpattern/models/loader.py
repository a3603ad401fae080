"""Opening models and encoders for one device, with or without leave to download them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from napari_lacpattern.errors import UserError
from napari_lacpattern.models.kinds.encoder import Encoder
from napari_lacpattern.models.model import (
    Model,
    ModelInfo,
    load_model,
    names_anorak,
    needs_download,
)
from napari_lacpattern.models.network import VoteCount
from napari_lacpattern.progress import Progress, silent


class NotOnDiskError(UserError):
    """It would have to be downloaded, and the user has not been asked."""

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self.source = source

    def __str__(self) -> str:
        return f"{self.source}: not on this machine"


@dataclass
class Loader:
    device: str = "auto"
    may_download: set[str] | None = None
    """The sources that the user has agreed to download. None stands for all."""

    def model(self, source: str, votes: VoteCount = 9, progress: Progress = silent) -> Model:
        self.require_leave(source)
        return load_model(source, votes=votes, device=self.device, progress=progress)

    def again(self, info: ModelInfo, progress: Progress = silent) -> Model:
        """The model that mapped a slide. Another that has taken its place is refused."""
        model = self.model(info.source, info.votes, progress)
        if model.info.digest != info.digest:
            raise UserError(
                f"{info.source}: the model has changed since it mapped this slide; "
                "choose it again to map the slide afresh"
            )
        return model

    def encoder(self, source: str, **view: Any) -> Encoder:
        self.require_leave(source)
        return Encoder.pretrained(source, self.device, **view)

    def allow(self, source: str) -> None:
        if self.may_download is not None:
            self.may_download.add(source)

    def allows(self, source: str) -> bool:
        return self.may_download is None or source in self.may_download

    def require_leave(self, source: str) -> None:
        """ANORAK's licence is only known from its record, so no leave can be given beforehand."""
        has_leave = self.may_download is None or (self.allows(source) and not names_anorak(source))
        if not has_leave and needs_download(source):
            raise NotOnDiskError(source)
