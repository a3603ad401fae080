"""Corrections, their history, learning from them, and the workspace that keeps them."""
