"""A case in one file, for another workspace; and finding slides by their pixels."""
