"""How long work tells its caller where it is, and how the caller stops it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

Item = TypeVar("Item")

Progress = Callable[[str, int, int], None]
"""Called with what is being done, the steps done and their total. It may raise to cancel."""


def silent(task: str, done: int, total: int) -> None:
    """The `Progress` of a caller who does not watch."""


def tracked(items: Collection[Item], task: str, progress: Progress) -> Iterator[Item]:
    for done, item in enumerate(items):
        progress(task, done, len(items))
        yield item
    progress(task, len(items), len(items))
