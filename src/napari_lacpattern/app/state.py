"""All that a window shows, as one value that is replaced and never changed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from PIL import Image

from napari_lacpattern.app.jobs import Job
from napari_lacpattern.app.listing import Compared, FolderQuestion, Proposed, Query, Reading
from napari_lacpattern.app.reviews import Summary
from napari_lacpattern.classes import Label
from napari_lacpattern.geometry import Bytes, Patch, Rect
from napari_lacpattern.models.model import ModelInfo
from napari_lacpattern.report.case import Member
from napari_lacpattern.report.pictures import Overview
from napari_lacpattern.report.report import Report, make_report
from napari_lacpattern.report.spot_check.check import Spot, SpotCheck
from napari_lacpattern.report.spot_check.summary import CheckSummary
from napari_lacpattern.review.history import Edit
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.second_look import Proposal
from napari_lacpattern.review.seen import Standpoint
from napari_lacpattern.slide.slide import Slide
from napari_lacpattern.study.worklist import Item

Answers = Mapping[str, Callable[[], Any] | None]
"""Each button's text, and what it does besides taking the message away."""


@dataclass(frozen=True, eq=False)
class Message:
    text: str
    answers: Answers = field(default_factory=dict)
    is_problem: bool = False
    reword: Callable[[Report], str] | None = None
    """For a message that quotes numbers, which must follow those of the legend."""


class Question(NamedTuple):
    label: str
    default: str = ""
    choices: Mapping[str, Any] | None = None
    """Their values by their text. With none, the answer is typed."""
    most: int = 10_000
    """Characters."""


@dataclass(frozen=True, eq=False)
class Form:
    """Questions that need a dialog. Their answers go to `then`, unless the user cancels."""

    title: str
    then: Callable[..., Any]
    words: str = ""
    questions: Sequence[Question] = ()
    verb: str = "OK"
    save_as: str | None = None
    """The name to suggest for a new file or folder, whose path and kind are the last answers."""
    kinds: Mapping[str, str] = field(default_factory=lambda: {"New folder": ""})
    """The suffix of each kind of file."""


@dataclass(frozen=True, eq=False)
class Selection:
    patch: Patch
    classes: Sequence[Label]
    only: tuple[Label, ...] = ()
    """Relabelling changes just these classes or, with none, all of it."""
    proposal: Proposal | None = None


@dataclass(frozen=True, eq=False)
class Visit:
    """The view is to go here, once."""

    rect: Rect


@dataclass(frozen=True, eq=False)
class Copied:
    """This is to go on the clipboard, once."""

    text: str


@dataclass(frozen=True, eq=False)
class Uncertainty:
    closeness: Bytes
    of: object
    """The counts of the map that it was worked out for."""


@dataclass(frozen=True, eq=False)
class Similar:
    """Areas that would follow the last correction. They count for nothing until accepted."""

    patch: Patch
    label: Label
    count: int
    mm2: float


class Taught(NamedTuple):
    case: str
    slide: str


@dataclass(frozen=True, eq=False)
class Exhibit:
    member: Member
    patch: Patch
    picture: Image.Image
    caption: str


@dataclass(frozen=True, eq=False)
class Gallery:
    title: str
    exhibits: tuple[Exhibit, ...]
    page: int
    pages: int
    turn_to: Callable[[int], None]
    ticked: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Asking:
    """A spot check is under way, and waits for the answer at this point."""

    check: SpotCheck
    spot: Spot
    answered: int
    uncounted: int
    cannot_tell: int
    is_shown: bool = False


@dataclass(frozen=True, eq=False)
class Figures:
    """This is to be shown in a window of its own, once."""

    text: str


@dataclass(frozen=True)
class State:
    """A field keeps its very object for as long as its value is the same."""

    # All cases, and who reads them.
    shows_worklist: bool = False
    worklist: tuple[Item, ...] | None = None
    """None until it has been read."""
    query: Query = field(default_factory=Query)
    analysing: str | None = None
    """The id of the case that is being mapped in the background."""
    reading: Reading = field(default_factory=Reading)
    compared: Compared | None = None
    proposed: Proposed | None = None
    folder_question: FolderQuestion | None = None

    # The case.
    members: tuple[Member, ...] = ()
    summaries: tuple[Summary, ...] = ()
    report: Report = field(default_factory=lambda: make_report([]))
    signed: tuple[Report, ...] = ()
    spot_check: CheckSummary | None = None
    asking: Asking | None = None
    gallery: Gallery | None = None
    taught: tuple[Taught, ...] = ()
    """The last cases that learned something, which can map this one."""

    # The slide on screen. Its picture comes first, and its review when that has been read.
    member: Member | None = None
    slide: Slide | None = None
    review: Review | None = None
    overview: Overview | None = None
    needs_pixel_size: str | None = None
    model: ModelInfo | None = None
    has_learned: bool = False
    is_teaching: bool = False
    """It has no base model."""
    device: str = ""
    offers_models: bool = False
    edits: tuple[Edit, ...] = ()
    can_undo: bool = False
    can_redo: bool = False

    # What is in hand, and how the map is shown.
    label: Label = Label.ACINAR
    selection: Selection | None = None
    similar: Similar | None = None
    differing: Similar | None = None
    """Where two reads differ. It is outlined alike, but there is nothing to accept."""
    isolated: Label | None = None
    shows_map: bool = True
    shows_overview: bool = True
    outlines: bool = False
    opacity: float = 0.4
    shows_uncertainty: bool = False
    uncertainty: Uncertainty | None = None
    pointer: str = ""

    # What is going on.
    jobs: tuple[Job, ...] = ()
    unsaved: bool = False
    message: Message | None = None
    form: Form | None = None
    visit: Visit | None = None
    standpoint: Standpoint | None = None
    """The view is to go here, once."""
    copied: Copied | None = None
    validation: Figures | None = None

    @property
    def summary(self) -> Summary | None:
        """That of the slide on screen."""
        pairs = zip(self.members, self.summaries, strict=True)
        return next((it for each, it in pairs if self.member and each.key == self.member.key), None)
