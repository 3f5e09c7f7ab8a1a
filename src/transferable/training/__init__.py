"""Gradient-based training: the base class of trained methods, the trainer, networks and losses."""
