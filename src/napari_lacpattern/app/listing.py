"""The parts of the state that are about all cases, and about who reads them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

if TYPE_CHECKING:
    from napari_lacpattern.models.model import Model
    from napari_lacpattern.store.reads import Blindness
    from napari_lacpattern.study.agreement import Agreement
    from napari_lacpattern.study.sheet import Listed


@dataclass(frozen=True)
class Query:
    search: str = ""
    archived: bool = False
    order: str = "date"
    """A field of `Item`."""
    descending: bool = True


@dataclass(frozen=True)
class Reading:
    reader: str = ""
    asks_name: bool = False
    blindness: Blindness | None = None
    """In the open case."""
    own_reader: str | None = None
    """During a consensus read: who the user is again afterwards."""


@dataclass(frozen=True, eq=False)
class Proposed:
    """A folder's cases, which wait for the user to confirm them."""

    folder: Path
    cases: tuple[Listed, ...]


@dataclass(frozen=True, eq=False)
class FolderQuestion:
    title: str
    then: Callable[[Path], Any]


@dataclass(frozen=True, eq=False)
class Compared:
    """This is to be shown in a window of its own, once."""

    agreement: Agreement
    plot: Image.Image


@dataclass
class Backlog:
    """What the owner remembers about the list, and about the cases that wait in it."""

    is_in_use: bool = False
    """Someone who only came to see one slide does not have the others analysed."""
    is_stale: bool = True
    noted: tuple[object, ...] = ()
    """What the open case's state was last worked out for."""
    standing: object = None
    """What the list was last told about it."""
    blind_for: object = None
    """What the reader's blindness was last read for."""
    waiting: list[str] = field(default_factory=list)
    """Their ids, in the list's order."""
    finished: object = None
    """The open case, once it has been put before the others that wait."""
    tried: set[tuple[str, str | None]] = field(default_factory=set)
    """Cases, each with the model that had last been chosen then."""
    is_stopped: bool = False
    warm: Model | None = None
    """Kept from one case to the next, or its network would be loaded for each."""
