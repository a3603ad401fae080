"""Asking before anything is downloaded."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from napari_lacpattern.app.jobs import Jobs, Scope
from napari_lacpattern.app.state import Answers
from napari_lacpattern.models.fetching import zenodo
from napari_lacpattern.models.fetching.hub import DEFAULT_MODEL
from napari_lacpattern.models.kinds.encoder import DEFAULT_ENCODER
from napari_lacpattern.models.loader import Loader
from napari_lacpattern.models.model import names_anorak

_DESCRIPTIONS = {
    DEFAULT_ENCODER: f"This needs a pretrained network, {DEFAULT_ENCODER} (47 MB),",
    DEFAULT_MODEL: "Stony Brook's model (CC BY 4.0) has to be fetched",
}


def ask(
    source: str,
    loader: Loader,
    jobs: Jobs,
    say: Callable[[str, Answers], None],
    then: Callable[[], Any],
) -> None:
    """Offer a download, and call `then` if the user agrees. Nothing of theirs is sent."""

    def allow() -> None:
        loader.allow(source)
        then()

    def fetch(offer: zenodo.Offer) -> None:
        jobs.start("Downloading", lambda p: zenodo.fetch(offer, p), lambda _: then())

    def show(offer: zenodo.Offer) -> None:
        say(str(offer), {"Download": lambda: fetch(offer), "Not now": None})

    def look_up() -> None:
        jobs.start("Asking Zenodo", lambda _: zenodo.read_offer(), show, scope=Scope.CASE)

    if not names_anorak(source):
        words = _DESCRIPTIONS.get(source, f"{source} has to be fetched")
        say(f"{words} from Hugging Face, once.", {"Download": allow, "Not now": None})
    elif loader.allows(source):
        look_up()
    else:
        say("ANORAK is not on this machine.", {"Look it up on Zenodo": look_up, "Not now": None})
