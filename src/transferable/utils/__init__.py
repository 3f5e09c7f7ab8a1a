"""Atomic writes, code hashes, progress bars, CSV writing and formatting."""
