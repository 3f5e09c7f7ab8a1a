"""Feature extraction from text."""
