"""The illustrated report, as one HTML file or as a PDF. Users' text reaches both only as data."""

from __future__ import annotations

import base64
import json
import tempfile
from importlib.resources import files
from pathlib import Path

from napari_lacpattern.files import scratch_folder
from napari_lacpattern.report import wording
from napari_lacpattern.report.document import Document


def as_html(document: Document) -> bytes:
    import jinja2

    source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    template: jinja2.Template = jinja2.Template(
        source, autoescape=True, undefined=jinja2.StrictUndefined
    )
    return template.render(
        wording.page(document.report, document.files),
        inline=lambda name: (
            f"data:image/jpeg;base64,{base64.b64encode(document.files[name]).decode()}"
        ),
    ).encode()


def as_pdf(document: Document) -> bytes:
    import typst

    inputs = {
        "page.typ": files(__package__).joinpath("page.typ").read_bytes(),
        "page.json": json.dumps(wording.page(document.report, document.files)).encode(),
        **document.files,
    }
    with scratch_folder(Path(tempfile.gettempdir())) as folder:
        for name, data in inputs.items():
            Path(folder, Path(name).name).write_bytes(data)
        return typst.compile(Path(folder, "page.typ"), format="pdf")
