"""Image decoding, class directories and list files."""
