"""Measurements beside peer libraries. Run each from the repository's root: python -m benchmarks.lda"""
