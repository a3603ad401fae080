"""Results go to standard output; progress and problems go to standard error."""

from __future__ import annotations

import json
import logging
import sys
from collections.abc import Sequence
from typing import Any, Self

from tqdm import tqdm

from napari_lacpattern.errors import legible


class Bars:
    """A `Progress` that draws one bar at a time, and none for work that is over in a moment."""

    def __init__(self) -> None:
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def __call__(self, task: str, done: int, total: int) -> None:
        if self._bar is None or (self._bar.desc, self._bar.total) != (task, total):
            self.__exit__()
            seconds = 0.2 if sys.stderr.isatty() else 5  # A log should not fill with bars.
            self._bar = tqdm(
                desc=task, total=total, initial=done, delay=seconds, mininterval=seconds
            )
        self._bar.update(done - self._bar.n)
        if done == total:
            self.__exit__()


class Complaints(logging.Handler):
    """Says each of the program's warnings once, in the form of its errors."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._said: set[str] = set()

    def __enter__(self) -> Self:
        logging.getLogger("napari_lacpattern").addHandler(self)
        return self

    def __exit__(self, *_: object) -> None:
        logging.getLogger("napari_lacpattern").removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info:  # A fault of ours, which someone will want to report.
            tqdm.write(self.format(record), file=sys.stderr)
        elif (message := record.getMessage()) not in self._said:
            self._said.add(message)
            complain(message)


def complain(message: str) -> None:
    tqdm.write(f"lacpattern: {printable(message)}", file=sys.stderr)


def printable(text: str) -> str:
    """Names come from files, and a terminal would obey control characters in them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in legible(text))


def print_json(value: object) -> None:
    print(json.dumps(_legibly(value), indent=2, allow_nan=False))


def _legibly(value: object) -> object:
    """Strict readers refuse JSON with text that is not Unicode."""
    if isinstance(value, dict):
        return {_legibly(key): _legibly(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_legibly(item) for item in value]
    return legible(value) if isinstance(value, str) else value


def print_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [["–" if value is None else printable(str(value)) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
