"""Feature recipes: one file each, with `Settings` and `extract`."""
