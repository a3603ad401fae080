"""Labelled data, the recipes that train models on it, and their scores."""
