"""The folder where reviews live, keyed by each slide's content."""

from __future__ import annotations

import getpass
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from platformdirs import user_data_path

from napari_lacpattern.errors import UserError
from napari_lacpattern.inference.cache import SlideCache
from napari_lacpattern.models.model import ModelInfo
from napari_lacpattern.review.cache_folder import CacheFolder
from napari_lacpattern.review.database import Database
from napari_lacpattern.slide.pixel_size import parse_mpp
from napari_lacpattern.slide.slide import Slide


class Workspace:
    """`folder` defaults to LACPATTERN_WORKSPACE, and then to the user's data folder."""

    def __init__(self, folder: Path | str | None = None) -> None:
        folder = folder or os.environ.get("LACPATTERN_WORKSPACE")
        self.folder = Path(folder or user_data_path("napari-lacpattern")).expanduser().absolute()
        self.database = Database(self.folder / "reviews.sqlite")
        self.cache = CacheFolder(self.folder / "cache")
        self.author = getpass.getuser()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    def open_slide(self, path: Path | str, mpp: float | str | None = None) -> Slide:
        """Open a slide and note where it is. A pixel size that is given is remembered."""
        slide = Slide(path, mpp)
        try:
            if mpp is not None:
                slide.require_mpp()
            known = self.database.query(
                "SELECT path, mpp FROM slides WHERE fingerprint = ?", slide.fingerprint
            )
            remembered = known[0][1] if known else None
            chosen = remembered if mpp is None else slide.mpp
            if known != [(str(slide.path), chosen)]:
                self.database.save(
                    (
                        "INSERT INTO slides (fingerprint, path, mpp) VALUES (?, ?, ?) "
                        "ON CONFLICT DO UPDATE SET path = excluded.path, mpp = excluded.mpp",
                        (slide.fingerprint, str(slide.path), chosen),
                    )
                )
        except UserError:
            slide.close()
            raise
        slide.mpp = chosen or slide.mpp
        return slide

    def give_pixel_size(self, paths: Iterable[Path], mpp: str | None, *, overrule: bool) -> None:
        """Remember `mpp` for the slides whose files state none or, with `overrule`, for all."""
        if mpp is None:
            return
        parse_mpp(mpp)
        for path in paths:
            if not overrule:
                try:
                    with Slide(path) as slide:
                        if slide.mpp:
                            continue
                except UserError:  # Whatever opens it next will say why.
                    continue
            self.open_slide(path, mpp).close()

    def cache_of(self, slide: Slide) -> SlideCache:
        return SlideCache(self.cache.use(f"{slide.fingerprint}-{slide.require_mpp():.8g}"))

    def mpp_of(self, slide: Slide) -> float | None:
        """The pixel size that the user gave, if any."""
        rows = self.database.query(
            "SELECT mpp FROM slides WHERE fingerprint = ?", slide.fingerprint
        )
        return rows[0][0] if rows else None

    def model_of(self, slide: Slide) -> ModelInfo | None:
        """The model that was last run on the slide."""
        rows = self.database.query(
            "SELECT model FROM slides WHERE fingerprint = ? AND model NOT NULL", slide.fingerprint
        )
        return ModelInfo.model_validate_json(rows[0][0]) if rows else None

    def set_model(self, fingerprint: str, model: ModelInfo | None) -> None:
        values = (model.model_dump_json() if model else None, fingerprint)
        self.database.save(("UPDATE slides SET model = ? WHERE fingerprint = ?", values))

    def case_of(self, fingerprint: str) -> str | None:
        """The id of the case, of those that hold the slide, that was changed last."""
        rows = self.database.query(
            "SELECT id FROM cases JOIN case_slides ON id = case_id "
            "WHERE slide = ? ORDER BY changed",
            fingerprint,
        )
        return rows[-1][0] if rows else None

    def setting(self, name: str) -> str | None:
        rows = self.database.query("SELECT value FROM settings WHERE name = ?", name)
        return rows[0][0] if rows else None

    def set_setting(self, name: str, value: str) -> None:
        self.database.save(("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, value)))
