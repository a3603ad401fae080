"""The `lacpattern` command. A command's module is imported only when it runs."""

from __future__ import annotations

import io
import logging
import os
import sys
from collections.abc import Sequence
from pkgutil import resolve_name

from napari_lacpattern.cli.parser import build_parser


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    arguments = build_parser().parse_args(argv)

    # Our threads already use every core; BLAS's own would spin beside them, and take their time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # What matters, we say ourselves.
    from napari_lacpattern.cli.console import Bars, Complaints, complain
    from napari_lacpattern.errors import UserError
    from napari_lacpattern.review.workspace import Workspace

    try:
        with (
            Complaints(),
            Workspace(*map(vars(arguments).get, ("workspace", "reader"))) as workspace,
            Bars() as progress,
        ):
            command = resolve_name(f"{__name__}.{arguments.run}")
            status = int(command(arguments, workspace, progress) or 0)
        sys.stdout.flush()
        return status
    except UserError as error:
        complain(str(error))
        return 1
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        complain("interrupted; the same command carries on from here")
        return 130
