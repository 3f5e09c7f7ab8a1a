"""Devices, precision, matrix multiplication and CUDA graphs."""
