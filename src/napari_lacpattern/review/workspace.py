"""The folder where reviews live, keyed by each slide's pixels."""

from __future__ import annotations

import contextlib
import getpass
import json
import os
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from platformdirs import user_data_path

from napari_lacpattern.errors import UserError, legible
from napari_lacpattern.inference.cache import SlideCache
from napari_lacpattern.models.model import ModelInfo
from napari_lacpattern.review.earlier import EarlierReviews
from napari_lacpattern.slide import tissue
from napari_lacpattern.slide.pixel_size import PixelSizeError, parse_mpp, plausible_mpp
from napari_lacpattern.slide.slide import Slide
from napari_lacpattern.store import cases, edits, reads, settings, slides
from napari_lacpattern.store.cache_folder import CacheFolder
from napari_lacpattern.store.database import Database, NotSavedError
from napari_lacpattern.store.slides import SlideRecord

MODEL, UNNAMED = "model", "unnamed"
"""What users type, in place of a reader's name, for the model and for the reader "". """
MAX_READER = 200


class Workspace:
    """`folder` defaults to LACPATTERN_WORKSPACE, and then to the user's data folder.

    All that is read and written through it is the work of one `reader`, who defaults to
    LACPATTERN_READER, then to the name that this user gave the window, and then to "", the unnamed.
    """

    def __init__(self, folder: Path | str | None = None, reader: str | None = None) -> None:
        folder = folder or os.environ.get("LACPATTERN_WORKSPACE")
        self.folder = Path(folder or user_data_path("napari-lacpattern")).expanduser().absolute()
        self.database = Database(self.folder / "reviews.sqlite")
        self.kept = self.folder / "masks"
        """What the cache is given back, because it cannot be computed again here."""
        self.cache = CacheFolder(self.folder / "cache", self.kept)
        if self.database.was_migrated:
            # Where format 1 misread a file, its way of finding tissue no longer gives its mask.
            self.cache.keep(slides.with_tissue(self.database, 1), "tissue-1.zarr")
        self._earlier = EarlierReviews(self.database, self.cache)
        try:
            if reader is None:
                reader = os.environ.get("LACPATTERN_READER") or self.setting(_usual_reader())
            self.is_reader_known = reader is not None
            self.reader = reader or ""
        except UserError:
            self.close()
            raise

    @property
    def reader(self) -> str:
        """After setting it, open cases and reviews again: those that are open are out of date."""
        return self.database.reader

    @reader.setter
    def reader(self, name: str) -> None:
        name = unicodedata.normalize("NFC", " ".join(legible(name).split()))
        if len(name) > MAX_READER or not name.isprintable():
            raise UserError(f"a reader's name is at most {MAX_READER} printable characters")
        if name.casefold() == MODEL:
            raise UserError(f"{name!r} stands for the model; give the reader another name")
        known = {each.casefold(): each for each in self.readers} | {UNNAMED: ""}
        self.database.reader = known.get(name.casefold(), name)
        self.author = self.reader or getpass.getuser()

    @property
    def readers(self) -> list[str]:
        """The names of those who have opened a slide or a case here."""
        return reads.names(self.database)

    def remember_reader(self) -> None:
        """Make the present reader this user's default, for commands and scripts too."""
        self.set_setting(_usual_reader(), self.reader)
        self.is_reader_known = True

    def as_reader(self, name: str) -> Workspace:
        """The same folder as another reader has it. It is to be closed."""
        return Workspace(self.folder, name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    def open_slide(
        self, path: Path | str, mpp: float | str | None = None, *, remember: bool = True
    ) -> Slide:
        """Open a slide, with the key under which it is known here as its `fingerprint`.

        Where it is, and a pixel size that is given, are stored unless `remember` is false.
        """
        slide = Slide(path, mpp)
        try:
            if mpp is not None:
                slide.require_mpp()
            record = slides.with_identity(self.database, slide.identity)
            if record is None or record.path != slide.path:
                earlier = self._earlier.of(slide, is_new=record is None)
                if remember:
                    record = self._note(slide, earlier)
                elif earlier:
                    record = record or earlier[0]
            if record is None:
                return slide
            slide.fingerprint = record.key
            if remember:
                with contextlib.suppress(NotSavedError):
                    slides.pin(self.database, record.key)
            is_missing = plausible_mpp(slide.reader.stated_mpp) is None
            if (
                is_missing
                and record.mpp is None
                and (given := slides.shared_mpp(self.database, record.key))
            ):
                mpp = mpp or given
                slide.mpp = slide.mpp or given
            if mpp is None and record.mpp is not None:
                if plausible_mpp((record.mpp, record.mpp)) is None:
                    raise PixelSizeError(slide.path, "the pixel size stored for it is damaged")
                slide.mpp = record.mpp
            elif remember and mpp is not None and slide.mpp != record.mpp:
                slides.set_mpp(self.database, record.key, slide.mpp, is_missing=is_missing)
        except BaseException:
            slide.close()
            raise
        return slide

    def claim(self, slide: Slide, key: str) -> bool:
        """Whether the review under `key` is this open slide's, when the user says that it is.

        Their word counts for a review whose pixels are not on record, if nothing contradicts it.
        """
        record = slides.unclaimed(self.database, key)
        if record and self._earlier.could_be(slide, record):
            self._note(slide, [record])
        return self.key_of(key) == slide.fingerprint

    def key_of(self, fingerprint: str) -> str:
        """The present key of a slide, from one that it has had."""
        record = slides.with_key(self.database, fingerprint)
        return record.key if record else fingerprint

    def fingerprints_of(self, slide: Slide | str) -> set[str]:
        """Every value by which a model card or a data set may name this slide."""
        if isinstance(slide, str):
            return slides.aliases(self.database, slide)
        own = {slide.identity, slide.released_fingerprint or slide.identity}
        return own | slides.aliases(self.database, slide.fingerprint)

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
        folder = self.cache.use(slide.fingerprint, slide.require_mpp())
        # Such a lesson was fitted to the probabilities of all nine votes.
        every_vote = edits.has_lesson_of_format_1(self.database, slide.fingerprint)
        return SlideCache(folder, every_vote=every_vote)

    def pixel_sizes_cached(self, key: str) -> list[float]:
        found = [*self.cache.folder.glob(f"{key}-*"), *self.kept.glob(f"{key}-*")]
        return sorted({float(folder.name.partition("-")[2]) for folder in found})

    def mpp_of(self, slide: Slide) -> float | None:
        """The pixel size that the user gave, if any."""
        record = slides.with_key(self.database, slide.fingerprint)
        return record.mpp if record else None

    def tissue_version(self, slide: Slide) -> int:
        """A slide keeps the kind of mask with which it was reviewed, so its numbers stay."""
        record = slides.with_key(self.database, slide.fingerprint)
        return record.tissue if record else tissue.VERSION

    def model_of(self, slide: Slide | str) -> ModelInfo | None:
        """The model that was last run on the slide, unless the record of that is damaged."""
        key = slide if isinstance(slide, str) else slide.fingerprint
        record = slides.with_key(self.database, key)
        try:
            return ModelInfo(**json.loads(record.model)) if record and record.model else None
        except (ValueError, TypeError):
            return None

    def is_model_damaged(self, slide: Slide) -> bool:
        record = slides.with_key(self.database, slide.fingerprint)
        return bool(record and record.model) and self.model_of(slide) is None

    def is_model_hidden(self, fingerprint: str) -> bool:
        """Whether the reader is to sign a case of this slide before seeing any model's map."""
        return bool(self.reader) and reads.is_model_hidden(self.database, fingerprint)

    def set_model(self, fingerprint: str, model: ModelInfo | None) -> None:
        if model and self.is_model_hidden(fingerprint):
            raise UserError("This read is blind to the model until it is signed")
        # Not pydantic's JSON, which refuses a folder's name that is not Unicode.
        text = json.dumps(model.model_dump(mode="json")) if model else None
        slides.set_model(self.database, fingerprint, text)

    def case_of(self, fingerprint: str) -> str | None:
        """The id of the case, of those that hold the slide, that was changed last."""
        return next(reversed(cases.holding(self.database, fingerprint)), None)

    def setting(self, name: str) -> str | None:
        return settings.read(self.database, name)

    def set_setting(self, name: str, value: str) -> None:
        settings.write(self.database, name, value)

    def _note(self, slide: Slide, earlier: list[SlideRecord]) -> SlideRecord:
        keys = [record.key for record in earlier]
        record = slides.note(self.database, slide.identity, slide.path, tissue.VERSION, keys)
        for key in keys:
            if key != record.key == self.key_of(key):
                self.cache.merge(key, record.key)
        return record


def _usual_reader() -> str:
    """Its setting. Several logins can share a workspace."""
    return f"reader/{legible(getpass.getuser())}"
