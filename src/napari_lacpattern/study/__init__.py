"""Many cases and several readers: the worklist, sheets and tables, and agreement."""
