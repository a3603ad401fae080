"""Percentages, subtype and grade; cases and their sign-off; and the files that show them."""
