"""Vectors, random streams and threads for compiled kernels."""
