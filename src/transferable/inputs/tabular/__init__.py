"""Type inference and conversion of table columns."""
