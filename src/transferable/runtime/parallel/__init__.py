"""Parallel execution of independent jobs, locally or on Ray."""
