"""The window: the only code that imports napari or Qt. It shows the state of `app`."""
