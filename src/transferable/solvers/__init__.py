"""Numerical solvers that methods share: neighbours, subspaces, linear models and alignment."""
