"""Measures of domain shift and of predictions: A-distance, adaptability, validators and scores."""
