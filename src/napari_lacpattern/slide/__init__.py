"""Pixels by position in µm, the dask pyramid and the tissue mask."""
