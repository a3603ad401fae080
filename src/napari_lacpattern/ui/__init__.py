"""The reader, layers and dock widgets: the only code that imports napari or Qt."""
