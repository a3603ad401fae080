"""A case in one file, for another workspace; and finding slides by their pixels."""

ELSEWHERE = "(the sender's model)"
"""The source of a model that mapped a packed case, and is not on this machine."""
