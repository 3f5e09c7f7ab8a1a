"""Report elements and their output formats."""
