"""Inference for new documents."""
