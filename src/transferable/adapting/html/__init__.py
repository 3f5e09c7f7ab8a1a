"""The HTML report of `adapt`, with its annotation form."""
