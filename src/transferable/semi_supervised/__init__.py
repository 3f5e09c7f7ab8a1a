"""Learning from a few labelled target rows."""
