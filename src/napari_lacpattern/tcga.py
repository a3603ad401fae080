"""A small open slide from The Cancer Genome Atlas, downloaded only when it is asked for."""

from __future__ import annotations

from pathlib import Path

from napari_lacpattern.downloads import download
from napari_lacpattern.errors import UserError, one_line
from napari_lacpattern.files import machine_cache
from napari_lacpattern.progress import Progress, silent

URL = "https://api.gdc.cancer.gov/data/99e7aa99-4e63-472b-87ad-0d5a4d7466ab"
NAME = "TCGA-91-6840-01A-01-TS1.34968e0a-95a9-429b-b0a3-0a96b314b797.svs"
HASH = "md5:55610db3f3c1a8f5917959a257d3a355"
SIZE = 42_939_241


def fetch_tcga_slide(progress: Progress = silent) -> Path:
    try:
        return download(URL, HASH, SIZE, machine_cache() / NAME, progress)
    except (OSError, ValueError) as error:
        raise UserError(f"{NAME}: could not be downloaded: {one_line(error)[:120]}") from error
