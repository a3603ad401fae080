"""Annotation files of QuPath, ImageScope and ASAP, and data sets for training."""
