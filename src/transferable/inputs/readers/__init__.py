"""One reader for each family of file formats and in-memory types."""
