"""Feature extraction from images."""
