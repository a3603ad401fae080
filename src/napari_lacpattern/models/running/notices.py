"""Telling the user that a model runs, but not in the way that they would expect."""

from __future__ import annotations

import logging

from psygnal import SignalInstance

said = SignalInstance((str,))
"""Each notice, as one line. It is emitted on whichever thread ran the model."""

log = logging.getLogger(__name__)


def say(notice: str) -> None:
    log.warning("%s", notice)
    said.emit(notice)
