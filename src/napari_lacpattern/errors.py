"""The errors that users are meant to read."""

from __future__ import annotations

import re
from json import JSONDecodeError

from pydantic import ValidationError


class UserError(Exception):
    """A problem that the user can act on. Its message is one line: the file, then the cause."""


def legible(text: str) -> str:
    """Spell out the bytes of a name that is not Unicode, as `M\\xfcller`, so it can be written."""
    return re.sub("[\ud800-\udfff]", lambda byte: f"\\x{ord(byte[0]) & 255:02x}", text)


def one_line(error: BaseException) -> str:
    """The cause of a library's error, short enough to follow a file name."""
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        message = first["msg"].removeprefix("Value error, ")
        return ": ".join(filter(None, [".".join(map(str, first["loc"])), message]))
    if isinstance(error, JSONDecodeError):
        return f"not valid JSON: {error}"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return (str(error).strip().splitlines() or [type(error).__name__])[0]
