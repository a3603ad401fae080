"""File > Open, and drag and drop. napari imports this to ask about a file, so it imports little."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

LayerData = tuple[Any, ...]
Read = Callable[[str], list[LayerData]]


def slide_reader(path: str | list[str]) -> Read | None:
    from napari_lacpattern.slide.formats import is_whole_slide

    return read_slide if isinstance(path, str) and is_whole_slide(Path(path)) else None


def read_slide(path: str | Path) -> list[LayerData]:
    from napari_lacpattern.slide.slide import Slide
    from napari_lacpattern.ui.slide_layer import slide_layer

    layer = slide_layer(Slide(path))
    _with_dock(lambda bench: None)
    return [layer]


def annotation_reader(path: str | list[str]) -> Read | None:
    """Packs too: with a second reader for `.zip`, napari would ask the user which to use."""
    from napari_lacpattern.annotations.formats import is_annotation_file
    from napari_lacpattern.handover.unpacking import is_pack

    if not isinstance(path, str):
        return None
    if is_pack(Path(path)):
        return _read_pack
    return _read_annotations if is_annotation_file(Path(path)) else None


def _read_pack(path: str) -> list[LayerData]:
    from napari_lacpattern.app.commands.handover import unpack

    _with_dock(lambda bench: bench.link.send(unpack, Path(path)))
    return [(None,)]


def _read_annotations(path: str) -> list[LayerData]:
    from napari_lacpattern.app.commands.files import import_annotations

    _with_dock(lambda bench: bench.link.send(import_annotations, Path(path)))
    return [(None,)]  # napari's way to say that all went well, and that there is no new layer.


def _with_dock(then: Callable[[Any], None]) -> None:
    """Open the dock, if there is a window, once napari has finished opening the file."""
    import napari

    if (viewer := napari.current_viewer()) is not None:
        from qtpy.QtCore import QTimer

        from napari_lacpattern.ui.window import open_dock

        QTimer.singleShot(0, lambda: then(open_dock(viewer).bench))
