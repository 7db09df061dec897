"""Corpora that stay on disk."""
