"""Evaluation of an adapted model: scores, checks and drift."""
