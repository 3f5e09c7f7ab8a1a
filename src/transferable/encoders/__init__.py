"""Encoding of images, texts and tables as feature rows."""
