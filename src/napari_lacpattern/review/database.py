"""The window still imports this name from here."""

from napari_lacpattern.store.database import NotSavedError

__all__ = ["NotSavedError"]
